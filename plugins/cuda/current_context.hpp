// The GPU that the calling thread works with, which every CUDA library in the process shares.
#pragma once

namespace opdock::cuda {

// A thread may have none. Going back to the runtime's default instead would create a context on
// the first GPU.
void* current_context() noexcept;
void set_current_context(void* context) noexcept;

}  // namespace opdock::cuda
