// Running loops on a program's own threads, so that two pools do not fight for the cores.
#pragma once

#include "host/core/function_ref.hpp"

namespace opdock::host {

// While it lives, the loops that this thread starts on a plain pool use the program's threads.
class LentThreads {
 public:
  // It calls member(0), may call member(i) for any other i below `size`, and waits for them.
  using RunTeam = FunctionRef<void(int size, FunctionRef<void(int)> member)>;

  explicit LentThreads(RunTeam run_team);
  LentThreads(const LentThreads&) = delete;
  LentThreads& operator=(const LentThreads&) = delete;
  ~LentThreads();

 private:
  RunTeam run_team_;
  const RunTeam* outer_;
};

}  // namespace opdock::host
