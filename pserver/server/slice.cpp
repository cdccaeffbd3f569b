#include "pserver/server/slice.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>

namespace opdock::pserver {
namespace {

constexpr int64_t kDenseUnit = 1024;

// The followers of a leader compute the weights from their state, where others take a step.
bool recomputes_weights(std::string_view type) {
  return std::ranges::any_of(std::array{"Ftrl", "ftrl_update", "ftml_update"},
                             [&](const char* name) { return type.find(name) != type.npos; });
}

}  // namespace

Slice::Slice(host::Host& host, const ParameterSpec& parameter, const SliceSpec& spec,
             const std::optional<OptimizerConfig>& config, int group, int groups)
    : parameter_(parameter),
      spec_(spec),
      units_{spec.rows * parameter.width(), parameter.is_table ? parameter.width() : kDenseUnit} {
  if (!config) {
    stored_ = host.allocator().allocate(spec.bytes);
    return;
  }
  require(groups == 1 || !recomputes_weights(config->update.type), config->update.type,
          " computes the weights from its own state, which would erase other server groups' "
          "updates: use one server group, or another optimizer");
  optimizer_.emplace(host, *config,
                     parameter.is_table ? Shape{spec.rows, parameter.width()} : Shape{spec.rows});
  if (spec.master != group) {
    replica_.emplace(host.allocator(), units_);
  } else if (groups > 1) {
    master_.emplace(units_, group, groups);
  }
}

char* Slice::elements() {
  return optimizer_ ? reinterpret_cast<char*>(optimizer_->weights().data())
                    : reinterpret_cast<char*>(stored_.data());
}

void Slice::load(std::string_view given) {
  require(std::ssize(given) == spec_.bytes, "a slice of '", parameter_.name, "' should have ",
          spec_.bytes, " bytes, not ", given.size());
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_loaded_, true)) return;  // a late repeat must not undo training
  given.copy(elements(), given.size());
  if (replica_) replica_->start_from(optimizer_->weights());
}

bool Slice::is_loaded() {
  const std::lock_guard lock(mutex_);
  return is_loaded_;
}

int64_t Slice::bytes_of(const wire::Part& part) const {
  if (!part.is_by_row()) return spec_.bytes;
  require(parameter_.is_table, "'", parameter_.name, "' is no table, so it has no rows");
  check_rows(rows_in(part.rows()), spec_.rows);
  return part.rows_size() * parameter_.row_bytes();
}

bool Slice::push(const PushName& name, const wire::Part& part, const float* gradient,
                 std::optional<float> rate) {
  const std::lock_guard lock(mutex_);
  if (!ledger_.is_new(name)) return false;
  const Rows rows = rows_in(part.rows());
  part.is_by_row() ? optimizer_->update_rows(rows, gradient, rate)
                   : optimizer_->update(gradient, rate);
  ledger_.record(name);
  if (replica_) replica_->fresh().record(name);
  const bool changes_all = !part.is_by_row() || !optimizer_->is_lazy();
  if (replica_) changes_all ? replica_->changed().add_all() : replica_->changed().add(rows);
  if (master_) changes_all ? master_->mark_all() : master_->mark(rows);
  return true;
}

void Slice::pull(const wire::Part& part, std::string& payload) {
  const std::lock_guard lock(mutex_);
  const char* from = elements();
  if (!part.is_by_row()) {
    payload.append(from, spec_.bytes);
    return;
  }
  const int64_t size = parameter_.row_bytes();
  for (const uint32_t row : part.rows()) payload.append(from + row * size, size);
}

uint64_t Slice::checksum(uint64_t seed) {
  const std::lock_guard lock(mutex_);
  return XXH3_64bits_withSeed(elements(), spec_.bytes, seed);
}

uint64_t Slice::steps() {
  const std::lock_guard lock(mutex_);
  return optimizer_ ? optimizer_->steps() : 0;
}

TurnSet Slice::turns() {
  const std::lock_guard lock(mutex_);
  return ledger_.turns();
}

wire::Change Slice::offer(int64_t room) {
  const std::lock_guard lock(mutex_);
  return replica_->offer(optimizer_->weights(), room);
}

bool Slice::accept(const wire::Change& reply) {
  const std::lock_guard lock(mutex_);
  return replica_->accept(reply, optimizer_->weights(), ledger_);
}

wire::Change Slice::merge(uint32_t group, const wire::Change& request) {
  require(master_.has_value(), "this server is not the master of that slice of '", parameter_.name,
          "'");
  const std::lock_guard lock(mutex_);
  return master_->merge(group, request, optimizer_->weights(), ledger_);
}

bool Slice::is_recovering() {
  if (!replica_) return false;
  const std::lock_guard lock(mutex_);
  return replica_->is_recovering();
}

bool Slice::is_settled() {
  const std::lock_guard lock(mutex_);
  return replica_ ? replica_->is_settled() : !master_ || master_->is_settled();
}

wire::SavedSlice Slice::save() {
  const std::lock_guard lock(mutex_);
  wire::SavedSlice saved;
  saved.set_state(optimizer_ ? optimizer_->save() : std::string(elements(), spec_.bytes));
  ledger_.write_to(saved);
  if (replica_) replica_->save(optimizer_->weights(), saved);
  if (master_) master_->save(saved);
  return saved;
}

void Slice::restore(const wire::SavedSlice& saved) {
  if (!optimizer_) return load(saved.state());
  const std::lock_guard lock(mutex_);
  optimizer_->restore(saved.state());
  is_loaded_ = true;
  ledger_.add_from(saved);
  if (replica_) replica_->restore(optimizer_->weights(), saved);
  if (master_) master_->restore(saved);
}

}  // namespace opdock::pserver
