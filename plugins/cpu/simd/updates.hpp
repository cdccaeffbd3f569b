// The optimizers' rules. Each is written once, and serves the dense and the sparse operators.
#pragma once

#include "opdock/standard/mxnet_optimizer.hpp"
#include "opdock/standard/optimizer.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

template <class Settings>
struct UpdateLoop {
  MapLoop<Settings> map;
  RowsLoop<Settings> rows = nullptr;  // where it is quicker than row by row
};

// optim::UpdateRule lists the operands of each.
struct UpdateLoops {
  UpdateLoop<MomentumSettings> momentum_step;
  UpdateLoop<MomentumSettings> momentum_update;
  UpdateLoop<AdagradSettings> adagrad;
  UpdateLoop<AdagradSettings> row_wise_adagrad;  // its map takes one whole row
  UpdateLoop<AdamSettings> adam;
  UpdateLoop<RmsPropSettings> rms_prop;
  UpdateLoop<AdadeltaSettings> adadelta;
  UpdateLoop<FtrlSettings> ftrl;
  UpdateLoop<mxnet::Common> sgd;
  UpdateLoop<mxnet::SgdMomentum> sgd_momentum;
  UpdateLoop<mxnet::Adam> mxnet_adam;
  UpdateLoop<mxnet::RmsProp> mxnet_rms_prop;
  UpdateLoop<mxnet::CentredRmsProp> centred_rms_prop;
  UpdateLoop<mxnet::Ftrl> mxnet_ftrl;
  UpdateLoop<mxnet::Ftml> ftml;
  UpdateLoop<mxnet::Common> master_sgd;
  UpdateLoop<mxnet::SgdMomentum> master_sgd_momentum;
};

const UpdateLoops& update_loops();

}  // namespace opdock::cpu
