// The optimizers' rules. Each is written once, and serves the dense and the sparse operators.
#pragma once

#include "opdock/mxnet_optimizer.hpp"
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

  // These take the weight, the gradient and the state, and give the weight and the state.
  MapLoop<mxnet::Common> sgd;
  MapLoop<mxnet::SgdMomentum> sgd_momentum;
  MapLoop<mxnet::Adam> mxnet_adam;
  MapLoop<mxnet::RmsProp> mxnet_rms_prop;
  MapLoop<mxnet::CentredRmsProp> centred_rms_prop;
  MapLoop<mxnet::Ftrl> mxnet_ftrl;
  MapLoop<mxnet::Ftml> ftml;
  // The same with the weight last, where the master copy of a float16 weight stands.
  MapLoop<mxnet::Common> master_sgd;
  MapLoop<mxnet::SgdMomentum> master_sgd_momentum;
};

const UpdateLoops& update_loops();

}  // namespace opdock::cpu
