#include "train/run/sample.hpp"

#include "host/files/file.hpp"
#include "host/files/npz.hpp"
#include "opdock/random.hpp"

namespace opdock::train {
namespace {

constexpr int64_t kSampleSize = 16;

// Examples from nothing but their schema.
class ExampleMaker {
 public:
  // Plain examples have 0 for every number and id, which suits a model that takes few values.
  explicit ExampleMaker(bool is_plain) : is_plain_(is_plain) {}

  Examples make(const Schema& schema) {
    Examples examples;
    for (const Feature& feature : schema.features) {
      Column& column = examples.features.emplace_back();
      for (int64_t i = 0; i < kSampleSize; ++i) {
        add(feature, column);
        column.end_example();
      }
    }
    return examples;
  }

 private:
  int64_t below(int64_t bound) {
    return is_plain_ ? 0 : static_cast<int64_t>(random_.below(drawn_++, bound));
  }
  // Above 0, for a model that takes logarithms.
  float fraction() { return is_plain_ ? 0 : 1 - random_.uniform(drawn_++); }

  void add(const Feature& feature, Column& column) {
    constexpr int64_t kSteps = 8;
    const int64_t bound = feature.ids > 0 ? feature.ids : (feature.dtype == DType::uint8 ? 256 : 2);
    if (feature.layout == Layout::csr) {
      return column.add(SparseEntry{static_cast<int32_t>(below(bound)), fraction()});
    }
    int64_t count = 1;  // a category's list has no more
    if (feature.layout == Layout::dense) count = feature.shape.count();
    if (feature.layout == Layout::sequences) count = kSteps - below(kSteps / 2);
    visit(feature.dtype, [&]<class T>(T) {
      std::generate_n(column.extend<T>(count), count, [&] {
        return std::is_integral_v<T> ? convert<T>(below(bound)) : convert<T>(fraction());
      });
    });
  }

  bool is_plain_;
  RandomStream random_{0};
  int64_t drawn_ = 0;
};

// Throws, and adds no label, if the model refuses the examples.
void add_answers(Replica& replica, const host::Net& predict, Examples& examples) {
  const Schema& schema = replica.model().schema;
  const bool has_classes = schema.task == Task::classes;
  const char* output = has_classes ? kClassBlob : kScoresBlob;
  replica.feed(examples);
  host::Session session(
      replica.host(), replica.workspace(), predict,
      {.fetches = {output}, .device = "cpu", .fallback = host::FallbackPolicy::allow});
  session.run();
  const host::Value& answers = session.output(output);
  const int64_t width = has_classes ? 1 : schema.outputs;
  require(answers.shape().count() == kSampleSize * width, "the model gives ", answers.type());
  for (int64_t i = 0; i < kSampleSize * width; ++i) {
    has_classes ? examples.labels.add(static_cast<int32_t>(answers.elements<int64_t>()[i]))
                : examples.labels.add(answers.elements<float>()[i]);
    if ((i + 1) % width == 0) examples.labels.end_example();
  }
}

Examples sample_examples(Replica& replica, const host::Net& predict) {
  Examples examples;
  for (const bool is_plain : {false, true}) {
    examples = ExampleMaker(is_plain).make(replica.model().schema);
    try {
      // A sequence's next tokens are its labels.
      if (replica.model().schema.task != Task::next_token) add_answers(replica, predict, examples);
      break;
    } catch (const Error&) {
      continue;  // what a model makes of invented values must not cost its export
    }
  }
  return examples;
}

std::string sample_stem(const std::string& blob) {
  std::string stem = concat(kSampleFolder, "/");
  for (const char letter : blob) stem += letter == '/' ? "%2F" : std::string(1, letter);
  return stem;
}

}  // namespace

std::vector<std::string> sample_files(const Schema& schema) {
  std::vector<std::string> files{sample_stem(kLabelBlob) + ".npy"};
  if (schema.task == Task::next_token) files.push_back(sample_stem(kLabelWeightsBlob) + ".npy");
  for (const Feature& feature : schema.features) {
    files.push_back(sample_stem(feature.name) + (feature.layout == Layout::csr ? ".npz" : ".npy"));
    if (feature.has_lengths()) files.push_back(sample_stem(feature.lengths_blob()) + ".npy");
  }
  return files;
}

void write_sample(Replica& replica, const host::Net& predict, const std::string& output_folder) {
  host::Workspace sample;
  Schema schema = replica.model().schema;
  schema.has_example_weights = false;
  schema.class_weights.clear();
  feed(schema, sample_examples(replica, predict), sample, replica.host().allocator());
  host::create_folder(concat(output_folder, "/", kSampleFolder));
  for (const std::string& blob : sample.names()) {
    host::write_tensor_file(sample.get(blob), concat(output_folder, "/", sample_stem(blob)));
  }
}

}  // namespace opdock::train
