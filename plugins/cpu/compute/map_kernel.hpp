// The kernel of an operator that is one vector loop over its inputs.
#pragma once

#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {

struct MapChoice {
  ScalarLoop loop;
  Scalars scalars;
  bool swaps_inputs = false;
};

class MapRunner {
 public:
  explicit MapRunner(const MapChoice& choice) : choice_(choice) {}
  void run(const RunContext& c) const;

 private:
  MapChoice choice_;
};

// For one or two float32 inputs. `Choose` picks the loop and its scalars from the attributes.
template <MapChoice (*Choose)(const Node&)>
struct MapKernel : MapRunner {
  explicit MapKernel(const KernelSetup& setup) : MapRunner(Choose(setup)) {}
};

}  // namespace opdock::cpu
