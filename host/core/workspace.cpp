#include "host/core/workspace.hpp"

#include "host/core/sparse.hpp"
#include "host/core/text.hpp"

namespace opdock::host {

Value& Blob::edit() {
  if (is_frozen_) {
    is_frozen_ = false;
    ++thaw_count_;
    derived_.clear();
  }
  return value_;
}

std::shared_ptr<const Buffer> Blob::derived(const std::string& key, FunctionRef<Buffer()> make) {
  const std::lock_guard lock(derived_mutex_);
  auto& entry = derived_[key];
  if (!entry) entry = std::make_shared<const Buffer>(make());
  return entry;
}

void Workspace::set(const std::string& name, Value value) {
  located([&] { return concat("'", name, "' (", value.type(), ")"); },
          [&] { check_structure(value); });
  create(name).edit() = std::move(value);
}

Blob* Workspace::find(std::string_view name) {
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
  return names;
}

void Workspace::freeze_all() {
  for (auto& entry : blobs_) entry.second.freeze();
}

}  // namespace opdock::host
