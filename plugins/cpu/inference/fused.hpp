// The operators that the rewrite of convolutional nets makes.
#pragma once

namespace opdock::cpu {

inline constexpr const char* kChannelTerms = "cpu::ChannelTerms";
inline constexpr const char* kChannelMap = "cpu::ChannelMap";
inline constexpr const char* kFusedConv = "cpu::FusedConv";
// Its inputs from this one on are the operands of a Program.
inline constexpr int kFusedConvOperands = 4;

}  // namespace opdock::cpu
