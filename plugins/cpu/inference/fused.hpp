// The operators that the rewrite of convolutional nets makes.
#pragma once

namespace opdock::cpu {

inline constexpr const char* kChannelTerms = "cpu::ChannelTerms";
inline constexpr const char* kChannelMap = "cpu::ChannelMap";
inline constexpr const char* kFusedConv = "cpu::FusedConv";

}  // namespace opdock::cpu
