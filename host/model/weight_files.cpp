#include "host/model/weight_files.hpp"

#include <cstring>

namespace opdock::host {

void WeightFiles::note(const Bytes& file) {
  if (file.is_mapped || file.is_anonymous) mappings_.emplace(file.view.data(), &file);
}

std::string_view WeightFiles::open(const std::string& relative) {
  const std::string path = path_beside(model_, relative);
  if (!opened_.contains(path)) note(opened_.emplace(path, map_file(path)).first->second);
  return opened_.at(path).view;
}

const Bytes* WeightFiles::mapping_of(std::string_view bytes) const {
  auto found = mappings_.upper_bound(bytes.data());
  if (found == mappings_.begin()) return nullptr;
  const Bytes* file = (--found)->second;
  const bool is_inside =
      std::less_equal()(bytes.data() + bytes.size(), file->view.data() + file->view.size());
  return is_inside ? file : nullptr;
}

bool WeightFiles::claim(const Claim& wanted) {
  const char* end = wanted.bytes.data() + wanted.bytes.size();
  const auto next = claims_.upper_bound(wanted.start);
  if (next != claims_.end() && std::less()(next->second.start, end)) return false;
  return claims_.emplace(end, wanted).second;
}

void WeightFiles::take(std::string_view bytes, Allocator& allocator, Value& value) {
  const Bytes* file = bytes.empty() ? nullptr : mapping_of(bytes);
  const size_t excess = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(value.type().dtype);
  if (file != nullptr && (excess == 0 || file->is_anonymous) &&
      claim({bytes.data() - excess, bytes})) {
    return value.map(const_cast<char*>(bytes.data() - excess), file->owner, file->is_mapped);
  }
  value.allocate(allocator);
  // Piece by piece, so that the file's pages and the copy are never both held whole.
  constexpr size_t kCopiedAtOnce = 4 << 20;
  for (size_t at = 0; at < bytes.size(); at += kCopiedAtOnce) {
    const std::string_view piece = bytes.substr(at, kCopiedAtOnce);
    std::ranges::copy(piece, static_cast<char*>(value.abi()->data) + at);
    if (file != nullptr && file->is_mapped) drop_pages(piece);
  }
}

void WeightFiles::settle() const {
  if (!model_.is_anonymous) return;
  const char* unused = model_.view.data();
  for (const auto& [end, claim] : claims_) {
    if (mapping_of(claim.bytes) != &model_) continue;
    drop_pages({unused, claim.start});
    if (claim.start != claim.bytes.data())
      std::memmove(const_cast<char*>(claim.start), claim.bytes.data(), claim.bytes.size());
    unused = end;
  }
  drop_pages({unused, model_.view.data() + model_.view.size()});
}

}  // namespace opdock::host
