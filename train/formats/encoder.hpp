// From the cells of an example to one of its features.
#pragma once

#include <memory>
#include <span>

#include "host/files/json.hpp"
#include "train/data/source.hpp"
#include "train/formats/numbers.hpp"
#include "train/formats/omissions.hpp"
#include "train/formats/text.hpp"
#include "train/formats/vocabulary.hpp"

namespace opdock::train {

// Of features.json. A model's files are always read by the rules that it was trained with.
inline constexpr int64_t kFeaturesVersion = 2;

// What a reader lends to its encoders.
struct Parsing {
  Pass pass;
  NumberParser numbers;
  int64_t version = kFeaturesVersion;
  // What is being encoded, for messages.
  int64_t line = 0;
  size_t input = 0;
  size_t cell = 0;
  Omissions omissions;
  std::vector<std::string_view> words;
  std::vector<std::string_view> characters;
  std::string lowered;
  std::string marked;
  std::string normalized;

  bool is_first_pass() const { return pass == Pass::learn || pass == Pass::extend; }
  Spaces spaces() const { return version == 1 ? Spaces::ascii : Spaces::unicode; }
  bool standardizes_float32() const { return version == 1; }
  // Throws unless it is UTF-8. Valid until the next call.
  std::string_view normal_form(std::string_view text) {
    if (version > 1) return composed(text, normalized);
    require_utf8(text);
    return text;
  }
  void omit(Omission kind) { omissions.add(kind, line, input); }
};

using Cells = std::span<const std::string_view>;

// It changes in the first passes alone, so later ones may share it between threads.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Adds to the column's current example.
  virtual void encode(Cells cells, Parsing& parsing, Column& column) = 0;
  // After the first passes.
  virtual void finish() {}
  // What is doubtful about the data, after the first passes.
  virtual std::vector<std::string> warnings() const { return {}; }
  virtual bool takes_empty_cells() const { return true; }
  // Without its name.
  virtual Feature feature() const = 0;
  virtual const Vocabulary* vocabulary() const { return nullptr; }
  // What the first passes have learned. Restoring takes their place.
  virtual host::Json saved() const { return {}; }
  virtual void restore(const host::JsonPath& /*json*/) {}
  // What stands for that in the data's checksum. Checkpoints hold it, so it must never change.
  virtual host::Json fingerprint() const { return saved(); }
};

// Each reads its own keys of a job's section, and adds them to `keys`.
using Keys = std::vector<std::string>;
std::unique_ptr<Encoder> dense_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> category_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> id_list_encoder(const host::JsonPath& json, Keys& keys);
std::unique_ptr<Encoder> ngram_encoder(const host::JsonPath& json, Keys& keys);
// A `predicted` sequence gets boundaries around its tokens.
std::unique_ptr<Encoder> sequence_encoder(const host::JsonPath& json, Keys& keys,
                                          bool is_predicted);
// The cells are LIBSVM's index:value pairs.
std::unique_ptr<Encoder> pairs_encoder(const host::JsonPath& json, Keys& keys);
// For the tasks `classes` and `numbers`.
std::unique_ptr<Encoder> label_encoder(const host::JsonPath& json, Keys& keys, Task task);
// A cell's own bytes.
std::unique_ptr<Encoder> verbatim_encoder();

}  // namespace opdock::train
