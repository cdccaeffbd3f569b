// A plugin whose operators show what the host does.
#pragma once

#include <string>
#include <vector>

#include "opdock/abi/plugin.h"

namespace opdock::test {

// test::Delay copies its input after `ms` milliseconds, and logs "NAME{" and "}NAME" around that.
// test::Effect is the same as a side effect. test::Meet returns only when two of it run at once.
// test::Fail fails. test::Spin runs until it is cancelled. test::Packs doubles a constant input
// ahead of time, and logs "pack". Relu gets the engines PLUS_ONE, and PICKY, which declines.
const opd_plugin* probes_entry(const opd_host* host);

// What has been logged since the last call.
std::vector<std::string> take_events();

}  // namespace opdock::test
