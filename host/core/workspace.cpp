#include "host/core/workspace.hpp"

#include <atomic>

#include "host/core/sparse.hpp"
#include "host/core/text.hpp"

namespace opdock::host {
namespace {

// Keys vary with shapes and with other constants, so entries that no plan uses must not pile up.
template <class Cache>
void drop_unused(Cache& cache, size_t most_kept) {
  if (cache.size() >= most_kept)
    std::erase_if(cache, [](const auto& entry) { return entry.second.use_count() <= 1; });
}

}  // namespace

void Blob::freeze() {
  static std::atomic<uint64_t> last_stamp;
  if (!is_frozen()) stamp_ = ++last_stamp;
}

std::string Blob::identity() const {
  constexpr int64_t kMostSpelledOut = 256;
  const ValueType& type = value_.type();
  if (type.kind == OPD_ABSENT) return "/absent";
  if (!type.is_dense() || value_.device() != nullptr || type.byte_size() > kMostSpelledOut)
    return concat("/", stamp_);
  return concat("/", type,
                std::string_view(static_cast<const char*>(value_.abi()->data), type.byte_size()));
}

void Blob::lend_at(const ValueType& type, const Location& location) {
  Value& value = edit();
  is_lent_ = true;
  value.describe(type, location.device);
  value.borrow(location);
}

void Blob::lend_copy(Allocator& allocator, const Value& value) {
  edit().clone(allocator, value);
  is_lent_ = true;
}

Value& Blob::edit() {
  is_lent_ = false;
  value_.forget_file();
  if (is_frozen()) {
    stamp_ = 0;
    derived_.clear();
    replicas_.clear();
    folded_.clear();
  }
  return value_;
}

std::shared_ptr<const Buffer> Blob::derived(const std::string& key, FunctionRef<Buffer()> make) {
  const std::lock_guard lock(derived_mutex_);
  if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  drop_unused(derived_, 4);
  const auto made = std::make_shared<const Buffer>(make());
  return derived_[key] = made;
}

std::shared_ptr<std::deque<Blob>> Blob::folded(
    const std::string& key, FunctionRef<std::shared_ptr<std::deque<Blob>>()> make) {
  const std::lock_guard lock(derived_mutex_);
  if (const auto found = folded_.find(key); found != folded_.end()) return found->second;
  if (std::has_single_bit(folded_.size())) drop_unused(folded_, 16);
  const auto made = make();
  value_.release_pages();
  return folded_[key] = made;
}

std::shared_ptr<Blob> Blob::replica(Allocator& allocator) {
  const std::lock_guard lock(derived_mutex_);
  std::shared_ptr<Blob>& entry = replicas_[allocator.device()];
  if (!entry) {
    auto copy = std::make_shared<Blob>();
    copy->value_.assign(allocator, value_);
    copy->freeze();
    value_.release_pages();
    entry = std::move(copy);
  }
  return entry;
}

void Blob::move_to(Allocator& allocator) {
  if (value_.type().kind == OPD_OBJECT || !value_.has_contents() ||
      value_.device() == allocator.device()) {
    return;
  }
  Value moved;
  moved.assign(allocator, value_);
  const bool was_frozen = is_frozen();
  edit() = std::move(moved);
  if (was_frozen) freeze();
}

void Workspace::set(const std::string& name, Value value) {
  located([&] { return concat("'", name, "' (", value.type(), ")"); },
          [&] { check_structure(value); });
  create(name).edit() = std::move(value);
}

Blob& Workspace::create(const std::string& name) {
  if (blobs_.insert(withdrawn_.extract(name)).inserted) ++version_;
  const auto [entry, is_new] = blobs_.try_emplace(name);
  if (links_.erase(name) > 0 || is_new) ++version_;
  return entry->second;
}

void Workspace::withdraw(const std::string& name) {
  auto node = blobs_.extract(name);
  if (node.empty()) return;
  node.mapped().edit() = Value();
  withdrawn_.insert(std::move(node));
  ++version_;
}

void Workspace::link(const std::string& name, Blob& shared) {
  require(shared.is_frozen(), "'", name, "' cannot be shared, as it is not frozen");
  if (std::exchange(links_[name], &shared) != &shared) ++version_;
}

bool Workspace::is_read_only(std::string_view name) const {
  const auto found = blobs_.find(name);
  return links_.contains(name) || (found != blobs_.end() && found->second.is_lent());
}

Blob* Workspace::find(std::string_view name) {
  if (const auto linked = links_.find(name); linked != links_.end()) return linked->second;
  const auto found = blobs_.find(name);
  return found == blobs_.end() ? nullptr : &found->second;
}

Blob& Workspace::at(std::string_view name) {
  Blob* blob = find(name);
  if (blob == nullptr) fail("the workspace has no blob '", name, "'", suggestion(name, names()));
  return *blob;
}

std::vector<std::string> Workspace::names() const {
  std::vector<std::string> names;
  names.reserve(blobs_.size());
  for (const auto& entry : blobs_) names.push_back(entry.first);
  for (const auto& entry : links_) {
    if (!blobs_.contains(entry.first)) names.push_back(entry.first);
  }
  std::ranges::sort(names);
  return names;
}

void Workspace::move_to(Allocator& allocator) {
  for (auto& entry : blobs_) {
    located([&] { return "'" + entry.first + "'"; }, [&] { entry.second.move_to(allocator); });
  }
}

void Workspace::freeze_all() {
  for (auto& entry : blobs_) entry.second.freeze();
}

}  // namespace opdock::host
