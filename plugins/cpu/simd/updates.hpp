// The optimizers' rules. Each is written once, and serves the dense and the sparse operators.
#pragma once

#include "opdock/optimizer.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

struct UpdateLoops {
  MapLoop<MomentumSettings> momentum_step;    // grad, moment -> step, moment
  MapLoop<MomentumSettings> momentum_update;  // grad, moment, param -> step, moment, param
  MapLoop<AdagradSettings> adagrad;           // param, history, grad -> param, history, rate, step
  MapLoop<AdamSettings> adam;                 // param, m, v, grad -> param, m, v, direction
  MapLoop<RmsPropSettings> rms_prop;          // grad, squares, moment -> step, squares, moment
  MapLoop<AdadeltaSettings> adadelta;         // param, squares, deltas, grad -> the first three
  MapLoop<FtrlSettings> ftrl;                 // param, n_z, grad -> the first two; n_z has 2 for 1
};

const UpdateLoops& update_loops();

}  // namespace opdock::cpu
