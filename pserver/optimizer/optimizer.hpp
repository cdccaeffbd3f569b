// One tensor of float32 weights, its optimizer's state, and the plan that updates them.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "host/run/session.hpp"
#include "pserver/optimizer/config.hpp"

namespace opdock::pserver {

// One thread at a time may use it. The host must outlive it.
class Optimizer {
 public:
  // The weights start undefined. What the operator would refuse in a step, it refuses now.
  Optimizer(host::Host& host, OptimizerConfig config, const Shape& shape);

  const Shape& shape() const { return shape_; }
  // Valid until the next update.
  std::span<float> weights();

  // A rate that is given replaces the config's and its schedule, but not the multiplier.
  void update(const float* gradient, std::optional<float> rate = {});
  // The rows are ascending, unique and in range.
  template <class Row>
  void update_rows(std::span<const Row> rows, const float* gradient,
                   std::optional<float> rate = {}) {
    std::ranges::copy(rows, sparse_gradient(std::ssize(rows), gradient));
    step(rate);
  }
  // Whether update_rows leaves all other rows as they are.
  bool is_lazy() const { return is_lazy_; }
  int64_t steps() const { return *steps_; }

  // The weights, the state and the count of steps.
  std::string save();
  // Changes nothing if it throws.
  void restore(std::string_view saved);

 private:
  host::Value& add_blob(const std::string& name, DType dtype, const Shape& shape);
  // Returns the place for its rows.
  int64_t* sparse_gradient(int64_t rows, const float* values);
  void step(std::optional<float> rate);

  host::Host& host_;
  OptimizerConfig config_;
  Shape shape_;
  host::Workspace workspace_;
  std::vector<std::string> saved_blobs_;
  host::Blob* weights_ = nullptr;
  host::Blob* gradient_ = nullptr;
  float* rate_ = nullptr;
  int64_t* steps_ = nullptr;
  bool is_lazy_ = false;
  std::unique_ptr<host::Session> update_;
  std::unique_ptr<host::Session> schedule_;
};

}  // namespace opdock::pserver
