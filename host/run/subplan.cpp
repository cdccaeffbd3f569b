#include "host/run/subplan.hpp"

#include "opdock/random.hpp"

namespace opdock::host {
namespace {

// What a kernel calls constant may follow from the sizes that it had when it was created.
void renew_constant(Blob& blob, Allocator& allocator, const opd_value* view) {
  if (view == nullptr || view->data == nullptr || !Tensor(view).is_constant()) return;
  const Tensor given(view);
  if (ValueType::of(given) != blob.value().type() ||
      !std::equal(given.bytes(), given.bytes() + given.byte_size(),
                  blob.value().tensor().bytes())) {
    freeze_copy(blob, allocator, given);
  }
}

}  // namespace

Subplan::Subplan(Host& host, std::unique_ptr<NestedNet> nested, std::atomic<bool>& stop)
    : host_(host),
      nested_(std::move(nested)),
      stop_(stop),
      plan_(make_plan()),
      moved_fetches_(nested_->fetches.size()),
      own_seed_(plan_->seed()) {
  for (const std::string& name : nested_->feeds) {
    feeds_.push_back(name.empty() ? nullptr : &nested_->workspace.at(name));
  }
  find_fetches();
}

std::unique_ptr<Plan> Subplan::make_plan() const {
  return std::make_unique<Plan>(host_, nested_->workspace, nested_->net, nested_->options, stop_,
                                nested_->device);
}

void Subplan::find_fetches() {
  fetches_.clear();
  for (const std::string& name : nested_->fetches)
    fetches_.push_back(plan_->program().fetched(name));
}

void Subplan::bind() {
  if (!plan_->bind()) plan_ = make_plan();
  find_fetches();
}

void Subplan::feed(size_t index, const opd_value* view, const Value* owner) {
  Blob* blob = feeds_[index];
  if (blob == nullptr) return;
  if (blob->is_frozen()) return renew_constant(*blob, host_.allocator(), view);
  require(view != nullptr, "the feed '", nested_->feeds[index], "' of a nested net is null");
  if (owner != nullptr && !owner->type().is_dense()) {
    return blob->lend_copy(host_.allocator(owner->device()), *owner);
  }
  blob->lend_at(type_of_feed(host_, view), location_of(view, nested_->device));
}

// A device reads the run's number from the outer plan's record, so calls differ by their seed.
void Subplan::run(const RunState& outer) {
  plan_->set_seed(RandomStream(own_seed_ ^ mix_bits(outer.seed)).word(calls_++));
  plan_->set_run_number(outer.run_number);
  plan_->run(nullptr);
}

const Value& Subplan::fetched(size_t index) {
  const Value* value = fetches_[index];
  require(value != nullptr, "the nested net that ran does not write '", nested_->fetches[index],
          "', which has no earlier value");
  if (value->device() == nested_->device || value->type().kind == OPD_OBJECT) return *value;
  moved_fetches_[index].assign(host_.allocator(nested_->device), *value);
  return moved_fetches_[index];
}

}  // namespace opdock::host
