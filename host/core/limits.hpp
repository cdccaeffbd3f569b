// The stated limits on input. docs/nets.md lists them for users.
#pragma once

#include <cstdint>

namespace opdock::host {

inline constexpr int kMaxNetNesting = 16;
inline constexpr int kMaxExpansionDepth = 64;
inline constexpr int kMaxJsonDepth = 128;
inline constexpr int64_t kMaxOperatorsPerNet = 1'000'000;
inline constexpr int64_t kMaxPartsPerNet = 10'000'000;  // operators, attributes and names together
inline constexpr int64_t kMaxNetFileSize = (int64_t{1} << 31) - 1;  // protobuf's own
inline constexpr int kMaxThreads = 256;
inline constexpr int kMaxCachedPlans = 8;

}  // namespace opdock::host
