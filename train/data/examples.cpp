#include "train/data/examples.hpp"

#include <algorithm>

namespace opdock::train {
namespace {

class Feeder {
 public:
  Feeder(host::Workspace& workspace, host::Allocator& allocator, int64_t count)
      : workspace_(workspace), allocator_(allocator), count_(count) {}

  void dense(const std::string& blob, DType dtype, const Shape& shape, const Column& column) {
    // std::ranges::copy would go byte by byte.
    std::copy_n(column.bytes().data(), column.bytes().size(), resized(blob, dtype, shape).bytes());
  }

  void lists(const Feature& feature, const Column& column) {
    const int64_t width = size_of(feature.dtype);
    dense(feature.name, feature.dtype, {std::ssize(column.bytes()) / width}, column);
    auto* lengths = resized(feature.lengths_blob(), DType::int32, {count_}).data<int32_t>();
    for (int64_t i = 0; i < count_; ++i) {
      lengths[i] = static_cast<int32_t>(std::ssize(column[i]) / width);
    }
  }

  void csr(const Feature& feature, const Column& column) {
    const std::span entries = elements_of<SparseEntry>(column.bytes());
    const MutableTensor matrix = resized(feature.name, DType::float32, {count_, feature.ids},
                                         Storage::csr, std::ssize(entries));
    std::ranges::transform(entries, matrix.indices().data<int64_t>(), &SparseEntry::column);
    std::ranges::transform(entries, matrix.values().data<float>(), &SparseEntry::value);
    auto* offsets = matrix.offsets().data<int64_t>();
    offsets[0] = 0;
    for (int64_t i = 0; i < count_; ++i) {
      offsets[i + 1] = offsets[i] + std::ssize(elements_of<SparseEntry>(column[i]));
    }
  }

  // A predicted sequence's last token is only a label.
  void sequences(const Feature& feature, const Column& column, bool is_predicted) {
    auto* lengths = resized(feature.lengths_blob(), DType::int32, {count_}).data<int32_t>();
    int64_t steps = 1;
    for (int64_t i = 0; i < count_; ++i) {
      lengths[i] =
          static_cast<int32_t>(elements_of<int32_t>(column[i]).size()) - (is_predicted ? 1 : 0);
      steps = std::max<int64_t>(steps, lengths[i]);
    }
    const auto by_step = [&]<class T>(const std::string& blob, T padding, const auto& element) {
      T* target = resized(blob, kDTypeOf<T>, {steps, count_}).template data<T>();
      std::fill_n(target, steps * count_, padding);
      for (int64_t i = 0; i < count_; ++i) {
        const int32_t* tokens = elements_of<int32_t>(column[i]).data();
        for (int64_t t = 0; t < lengths[i]; ++t) target[t * count_ + i] = element(tokens + t);
      }
    };
    by_step(feature.name, kBoundaryToken, [](const int32_t* token) { return token[0]; });
    if (!is_predicted) return;
    by_step(kLabelBlob, kBoundaryToken, [](const int32_t* token) { return token[1]; });
    by_step(kLabelWeightsBlob, 0.0F, [](const int32_t*) { return 1.0F; });
  }

  void labels(const Schema& schema, const Column& column) {
    const bool has_classes = schema.task == Task::classes;
    const DType dtype = has_classes ? DType::int32 : DType::float32;
    const Shape shape = has_classes ? Shape{count_} : Shape{count_, schema.outputs};
    if (!schema.is_weighted()) return dense(kLabelBlob, dtype, shape, column);
    const int64_t size = shape.count(1) * size_of(dtype);
    std::byte* labels = resized(kLabelBlob, dtype, shape).bytes();
    auto* weights = resized(kLabelWeightsBlob, DType::float32, {count_}).data<float>();
    for (int64_t i = 0; i < count_; ++i) {
      std::copy_n(column[i].data(), size, labels + i * size);
      weights[i] = schema.has_example_weights ? elements_of<float>(column[i]).back() : 1;
      if (!schema.class_weights.empty())
        weights[i] *= schema.class_weights[elements_of<int32_t>(column[i]).front()];
    }
  }

 private:
  MutableTensor resized(const std::string& blob, DType dtype, const Shape& shape,
                        Storage storage = Storage::dense, int64_t stored = 0) {
    host::Value& value = workspace_.create(blob).edit();
    value.describe(host::ValueType::tensor(dtype, shape, storage));
    value.allocate(allocator_, stored);
    return value.tensor();
  }

  host::Workspace& workspace_;
  host::Allocator& allocator_;
  int64_t count_;
};

}  // namespace

size_t Schema::predicted_sequence() const {
  const auto found = std::ranges::find(features, Layout::sequences, &Feature::layout);
  require(found != features.end(), "the task 'next_token' needs a sequence feature");
  return found - features.begin();
}

std::vector<std::string> Schema::input_blobs() const {
  std::vector<std::string> blobs;
  for (const Feature& feature : features) {
    blobs.push_back(feature.name);
    if (feature.has_lengths()) blobs.push_back(feature.lengths_blob());
  }
  return blobs;
}

std::vector<std::string> Schema::variable_blobs() const {
  std::vector<std::string> blobs;
  for (const Feature& feature : features) {
    if (feature.has_lengths()) blobs.push_back(feature.name);
  }
  if (task == Task::next_token) blobs.insert(blobs.end(), {kLabelBlob, kLabelWeightsBlob});
  return blobs;
}

void Column::append(const Column& other, int64_t first, int64_t count) {
  const int64_t from = other.start(first);
  const int64_t size = other.start(first + count) - from;
  for (int64_t i = first; i < first + count; ++i) ends_.push_back(used_ + other.ends_[i] - from);
  std::copy_n(other.bytes_.data() + from, size, extend<std::byte>(size));
}

// In two passes, so that the memory is made at once and the scattered reads can be announced.
template <class Example>
void Column::gather(int64_t count, const Example& example) {
  constexpr int64_t kAhead = 8;
  ends_.reserve(size() + count + count / 8);
  int64_t end = used_;
  for (int64_t i = 0; i < count; ++i) ends_.push_back(end += std::ssize(example(i)));
  auto* target = extend<std::byte>(end - used_);
  for (int64_t i = 0; i < count; ++i) {
    if (const auto later = example(std::min(i + kAhead, count - 1)); !later.empty()) {
      __builtin_prefetch(&later.front());
      __builtin_prefetch(&later.back());
    }
    target = std::ranges::copy(example(i), target).out;
  }
}

void Column::shrink_to_fit() {
  bytes_.resize(used_);
  bytes_.shrink_to_fit();
  ends_.shrink_to_fit();
}

int64_t Examples::byte_size() const {
  int64_t size = labels.byte_size();
  for (const Column& column : features) size += column.byte_size();
  return size;
}

void Examples::append(const Examples& other, int64_t first, int64_t count) {
  features.resize(other.features.size());
  for (size_t i = 0; i < features.size(); ++i) features[i].append(other.features[i], first, count);
  if (other.labels.size() > 0) labels.append(other.labels, first, count);
}

void Examples::gather(std::span<const ExamplePlace> places) {
  if (places.empty()) return;
  features.resize(places.front().examples->features.size());
  for (size_t f = 0; f < features.size(); ++f) {
    features[f].gather(std::ssize(places),
                       [&](int64_t i) { return places[i].examples->features[f][places[i].index]; });
  }
  if (places.front().examples->labels.size() == 0) return;
  labels.gather(std::ssize(places),
                [&](int64_t i) { return places[i].examples->labels[places[i].index]; });
}

void Examples::shrink_to_fit() {
  for (Column& column : features) column.shrink_to_fit();
  labels.shrink_to_fit();
}

void Examples::clear() {
  for (Column& column : features) column.clear();
  labels.clear();
  placeholders.clear();
}

int64_t weight_of(const Schema& schema, const Examples& examples, int64_t first, int64_t count) {
  if (schema.task != Task::next_token) return count;
  const Column& column = examples.features[schema.predicted_sequence()];
  int64_t tokens = 0;
  for (int64_t i = first; i < first + count; ++i) {
    tokens += std::ssize(elements_of<int32_t>(column[i])) - 1;
  }
  return tokens;
}

void feed(const Schema& schema, const Examples& examples, host::Workspace& workspace,
          host::Allocator& allocator) {
  const int64_t count = examples.size();
  Feeder feeder(workspace, allocator, count);
  for (size_t i = 0; i < schema.features.size(); ++i) {
    const Feature& feature = schema.features[i];
    const Column& column = examples.features[i];
    switch (feature.layout) {
      case Layout::dense:
        feeder.dense(feature.name, feature.dtype, feature.shape.inserting(0, count), column);
        break;
      case Layout::csr: feeder.csr(feature, column); break;
      case Layout::lists: feeder.lists(feature, column); break;
      case Layout::sequences:
        feeder.sequences(feature, column,
                         schema.task == Task::next_token && i == schema.predicted_sequence());
    }
  }
  if (examples.labels.size() == count && schema.task != Task::next_token)
    feeder.labels(schema, examples.labels);
}

}  // namespace opdock::train
