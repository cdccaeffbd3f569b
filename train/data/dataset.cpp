#include "train/data/dataset.hpp"

#include <xxhash.h>

namespace opdock::train {

Dataset::Dataset(std::unique_ptr<Source> source, Pass pass, const std::atomic<bool>* stop)
    : source_(std::move(source)), change_time_(source_->change_time()) {
  const std::unique_ptr<Reader> reader = source_->reader(pass);
  const auto add_column = [&](const Column& column) {
    const std::span bytes = elements_of<char>(column.bytes());
    add_to_checksum({bytes.data(), bytes.size()});
  };
  reader->take_checksum();  // a header belongs to no part
  Examples examples;
  for (bool has_more = true; has_more; examples.clear()) {
    if (stop != nullptr && *stop) throw Error("reading the data was stopped", OPD_CANCELLED);
    const Place first = reader->place();
    while (has_more && examples.byte_size() < kPartBytes) has_more = reader->read(examples);
    if (examples.size() == 0) break;
    parts_.push_back(
        {first, reader->place(), examples.size(), examples.byte_size(), reader->take_checksum()});
    size_ += examples.size();
    byte_size_ += examples.byte_size();
    std::ranges::for_each(examples.features, add_column);
    add_column(examples.labels);
  }
  warnings_ = reader->warnings();
}

void Dataset::add_to_checksum(std::string_view bytes) {
  checksum_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), checksum_);
}

void Dataset::load(const Part& part, Reader& reader, Examples& examples) const {
  const int64_t before = examples.size();
  const auto complaint = [&] {
    return concat(source_->name(), " has changed since training began");
  };
  reader.seek(part.first, part.end);
  try {
    while (reader.read(examples)) {
    }
  } catch (const Error& error) {
    // Unless it is the reading itself that has failed, the first pass has accepted these bytes.
    if (source_->change_time() == change_time_) throw;
    fail(complaint(), ": ", error.what());
  }
  if (examples.size() - before != part.examples || reader.take_checksum() != part.stored_checksum) {
    fail(complaint());
  }
}

void Dataset::require_unchanged() {
  const int64_t change_time = source_->change_time();
  if (change_time == change_time_) return;
  // The bytes decide, as a file that was only touched, or appended to, still has the same examples.
  const std::unique_ptr<Reader> checker = reader();
  Examples examples;
  for (const Part& part : parts_) {
    load(part, *checker, examples);
    examples.clear();
  }
  change_time_ = change_time;
}

}  // namespace opdock::train
