// The operators on a session's state; see OPD_ROLE_READ_STATE.
#pragma once

namespace opdock::cpu {

inline constexpr const char* kReadState = "ReadState@2";
inline constexpr const char* kWriteState = "WriteState@2";
inline constexpr const char* kAppend = "cpu::Append";

// Only the store of a cache has room to spare. It has rank 4, and its positions on this axis.
inline constexpr int kCacheAxis = 2;

}  // namespace opdock::cpu
