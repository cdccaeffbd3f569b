// Outputs of a model that a session keeps, and gives to its inputs in the next run.
#pragma once

#include "host/model/model.hpp"

namespace opdock::host {

// Each name may hold one '*', which stands for the same text in both.
struct StatePattern {
  std::string output;
  std::string input;
};

// The state lives in the workspace, in blobs that the net reads first and writes last. So a run
// that fails leaves it as it was. The arguments must outlive it.
class SessionState {
 public:
  SessionState(Host& host, const Model& model, std::span<const StatePattern> patterns,
               Workspace& workspace);

  // The model's net, with the operators that read and write the state.
  std::shared_ptr<const Net> net() const;
  bool has_input(std::string_view name) const;
  bool has_output(std::string_view name) const;

  // Replaces what is kept for an input by a copy of a dense tensor.
  void set(const std::string& input, const Value& value);
  void reset();
  // Once the other inputs are fed: what has been reset becomes zeros, or an empty cache.
  void fill_in();

 private:
  struct Pair {
    const Port* output;
    const Port* input;
    Blob* store;
    Blob* extent;
  };

  void add(const StatePattern& pattern);
  void note_extent(const Pair& pair);
  int64_t first_size(const Pair& pair, int axis) const;

  Host& host_;
  const Model& model_;
  Workspace& workspace_;
  std::vector<Pair> pairs_;
};

}  // namespace opdock::host
