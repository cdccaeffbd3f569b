// The optimizers' rules. Each is written once, and serves the dense and the sparse operators.
#pragma once

#include "opdock/mxnet_optimizer.hpp"
#include "opdock/optimizer.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

template <class Settings>
struct UpdateLoop {
  MapLoop<Settings> map;
  RowsLoop<Settings> rows = nullptr;  // where the operands are all alike
};

struct UpdateLoops {
  UpdateLoop<MomentumSettings> momentum_step;    // grad, moment -> step, moment
  UpdateLoop<MomentumSettings> momentum_update;  // grad, moment, param -> step, moment, param
  UpdateLoop<AdagradSettings> adagrad;    // param, history, grad -> param, history, rate, step
  UpdateLoop<AdamSettings> adam;          // param, m, v, grad -> param, m, v, direction
  UpdateLoop<RmsPropSettings> rms_prop;   // grad, squares, moment -> step, squares, moment
  UpdateLoop<AdadeltaSettings> adadelta;  // param, squares, deltas, grad -> the first three
  UpdateLoop<FtrlSettings> ftrl;          // param, n_z, grad -> the first two; n_z has 2 for 1

  // These take the weight, the gradient and the state, and give the weight and the state.
  UpdateLoop<mxnet::Common> sgd;
  UpdateLoop<mxnet::SgdMomentum> sgd_momentum;
  UpdateLoop<mxnet::Adam> mxnet_adam;
  UpdateLoop<mxnet::RmsProp> mxnet_rms_prop;
  UpdateLoop<mxnet::CentredRmsProp> centred_rms_prop;
  UpdateLoop<mxnet::Ftrl> mxnet_ftrl;
  UpdateLoop<mxnet::Ftml> ftml;
  // The same with the weight last, where the master copy of a float16 weight stands.
  UpdateLoop<mxnet::Common> master_sgd;
  UpdateLoop<mxnet::SgdMomentum> master_sgd_momentum;
};

const UpdateLoops& update_loops();

}  // namespace opdock::cpu
