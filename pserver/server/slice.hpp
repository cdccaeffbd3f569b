// A part of a parameter at a server: the unit of locking, of applying a push once, and of sharing.
#pragma once

#include <mutex>

#include "pserver/optimizer/optimizer.hpp"
#include "pserver/protocol/layout.hpp"
#include "pserver/server/sharing.hpp"

namespace opdock::pserver {

// Thread-safe. The host and the specs must outlive it.
class Slice {
 public:
  Slice(host::Host& host, const ParameterSpec& parameter, const SliceSpec& spec,
        const std::optional<OptimizerConfig>& config, int group, int groups);

  const SliceSpec& spec() const { return spec_; }
  bool is_trained() const { return optimizer_.has_value(); }
  bool is_replica() const { return replica_.has_value(); }
  Units units() const { return units_; }

  void load(std::string_view elements);
  bool is_loaded();

  // Checks a part, and returns the size of its elements. The next two take only such parts.
  int64_t bytes_of(const wire::Part& part) const;
  // False for a push that has been applied before.
  bool push(const PushName& name, const wire::Part& part, const float* gradient,
            std::optional<float> rate);
  void pull(const wire::Part& part, std::string& payload);
  uint64_t checksum(uint64_t seed);
  uint64_t steps();
  TurnSet turns();

  // See sharing.hpp.
  wire::Change offer(int64_t room);
  bool accept(const wire::Change& reply);
  wire::Change merge(uint32_t group, const wire::Change& request);
  bool is_recovering();
  bool is_settled();

  wire::SavedSlice save();
  void restore(const wire::SavedSlice& saved);

 private:
  char* elements();

  const ParameterSpec& parameter_;
  const SliceSpec& spec_;
  const Units units_;
  std::mutex mutex_;
  std::optional<Optimizer> optimizer_;
  host::Buffer stored_;  // where there is no optimizer
  bool is_loaded_ = false;
  PushLedger ledger_;
  std::optional<Replica> replica_;
  std::optional<Master> master_;
};

}  // namespace opdock::pserver
