// A session of a model, on inputs and outputs in its caller's memory.
#pragma once

#include "host/model/model_session.hpp"

namespace opdock::host {

// One thread at a time may use it. Once warm, it allocates nothing. embed.h has the rules.
class Predictor {
 public:
  // Without fetches, it takes the model's outputs.
  Predictor(Host& host, const Model& model, PlanOptions options,
            std::span<const StatePattern> state = {});

  void set_input(std::string_view name, const ValueType& type, const void* data,
                 Device* device = nullptr);
  void set_strings(std::string_view name, const Shape& shape, const ColumnView& strings);
  void set_column(std::string_view name, const ColumnView& column);
  void set_output_buffer(std::string_view name, std::span<std::byte> memory);
  const ValueType& describe_output(std::string_view name);
  void run();
  struct Result {
    const ValueType& type;
    const void* data;
    const Device* device;
  };
  Result output(std::string_view name);
  // One whose memory has addresses. Null is the CPU.
  Device* device_named(std::string_view name);
  void reset();
  void cancel();

 private:
  using Range = std::span<const std::byte>;
  struct Input {
    std::string name;
    Range lent;
    Value copy;  // of an earlier output
  };
  struct Output {
    std::string name;
    std::span<std::byte> buffer;
    std::optional<ValueType> type;  // after a run that succeeded
    Range result;
    Device* device = nullptr;  // of the result
    bool is_own = false;       // the result is in the session's memory
  };

  Input& input_named(std::string_view name);
  Output& output_named(std::string_view name);
  void prepare();
  void require_columns();
  static void deliver(Output& output);

  Host& host_;
  const Model& model_;
  std::deque<Input> inputs_;
  std::vector<Output> outputs_;
  bool may_lack_columns_;  // which the model's own outputs all need
  ModelSession own_;
  Session* session_ = &own_.session;  // or the one that reads columns
};

}  // namespace opdock::host
