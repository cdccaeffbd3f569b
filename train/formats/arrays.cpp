// Examples from arrays: one for each input, and one for the labels.
#include <algorithm>
#include <bit>

#include "host/core/text.hpp"
#include "opdock/standard/cast.hpp"
#include "train/formats/array_file.hpp"
#include "train/formats/format.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

template <class To, class From>
void convert_elements(const std::byte* source, std::byte* target, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const From element = reinterpret_cast<const From*>(source)[i];
    const To converted = reinterpret_cast<To*>(target)[i] = cast_element<To>(element);
    require(std::is_same_v<To, float> || convert<double>(converted) == convert<double>(element),
            convert<double>(element), " is no ", kDTypeOf<To>, ", as the training data was");
  }
}

// An input takes its type from the training data. Integers stay as they are, and the net casts
// them.
class ArrayEncoder final : public Encoder {
 public:
  // Its one cell holds an example's bytes, in the feature's own type.
  void encode(Cells cells, Parsing& parsing, Column& column) override {
    auto* target = column.extend<char>(std::ssize(cells.front()));
    cells.front().copy(target, cells.front().size());
    if (parsing.pass == Pass::apply) return;
    if (feature_.dtype != DType::float32) return note_ids(target, parsing);
    for (const float number :
         elements_of<float>(std::as_bytes(std::span(target, cells.front().size())))) {
      require(std::isfinite(number), "it holds ", number, ", which is not a finite float32");
    }
  }

  void admit(const ArrayFile& file, Pass pass) {
    Shape shape = file.shape().slice(1);
    // Images get a channel axis.
    if (shape.rank() == 0 || shape.rank() == 2) shape = shape.inserting(0, 1);
    if (pass == Pass::learn) {
      feature_ = {.dtype = is_floating(file.dtype()) ? DType::float32 : file.dtype(),
                  .shape = shape};
    }
    require(shape == feature_.shape, "its examples have the shape ", shape,
            ", but the training data's have ", feature_.shape);
  }

  Feature feature() const override {
    Feature feature = feature_;
    if (feature.dtype != DType::float32) feature.ids = range_.rows();
    return feature;
  }

  void add_to(FrontBuilder& b) const override {
    require(feature_.shape.rank() == 1, "only an array of rank 1 or 2 can name its columns");
    std::vector<double> facts;
    for (int64_t i = 0; i < feature_.shape.count(); ++i) facts.insert(facts.end(), {0, 1, NAN});
    b.add_numbers(facts, false);
  }

  Json saved() const override {
    Json json = fingerprint();
    if (feature().ids > 0) json.set("ids", feature().ids);
    return json;
  }

  Json fingerprint() const override {
    return Json::object({{"dtype", name_of(feature_.dtype)},
                         {"shape", Json::Array(feature_.shape.begin(), feature_.shape.end())}});
  }

  void restore(const JsonPath& json) override {
    const std::optional<DType> dtype = dtype_named(json["dtype"].text());
    if (!dtype) json["dtype"].refuse("is unknown");
    feature_ = {.dtype = *dtype, .shape = given_shape(json["shape"].integers())};
    range_.add(json.integer_or("ids", 1, 1) - 1);
  }

 private:
  void note_ids(const char* example, const Parsing& parsing) {
    if (!parsing.is_first_pass()) return;
    visit(feature_.dtype, [&]<class T>(T) {
      const std::span ids(reinterpret_cast<const T*>(example), feature_.shape.count());
      if constexpr (std::is_integral_v<T>) {
        T least = 0;
        T largest = 0;
        for (const T id : ids) least = std::min(least, id), largest = std::max(largest, id);
        range_.add(static_cast<int64_t>(least));
        range_.add(static_cast<int64_t>(largest));
      }
    });
  }

  Feature feature_;
  IdRange range_;
};

class ArraySource final : public Source {
 public:
  ArraySource(Format& format, Paths paths, Pass pass) : format_(format), paths_(std::move(paths)) {
    for (size_t i = 0; i < paths_.size(); ++i) {
      host::located([&] { return paths_[i]; },
                    [&] {
                      const auto given = format.given_arrays.find(paths_[i]);
                      const ArrayFile& file =
                          *files_.emplace_back(given != format.given_arrays.end()
                                                   ? given->second
                                                   : std::make_shared<ArrayFile>(paths_[i]));
                      if (i == format.inputs.size()) return;
                      static_cast<ArrayEncoder&>(*format.inputs[i].encoder).admit(file, pass);
                    });
      require(files_[i]->size() == files_[0]->size(), paths_[0], " has ", files_[0]->size(),
              " examples, but ", paths_[i], " has ", files_[i]->size());
    }
  }

  std::string name() const override { return host::joined(paths_, " or "); }
  int64_t change_time() const override {
    int64_t latest = 0;
    for (const auto& file : files_) latest = std::max(latest, file->change_time());
    return latest;
  }
  std::unique_ptr<Reader> reader(Pass pass) override { return std::make_unique<Rows>(*this, pass); }

 private:
  class Rows final : public Reader {
   public:
    Rows(ArraySource& source, Pass pass) : source_(source), parsing_{pass, NumberParser('.')} {
      for (const auto& file : source.files_) cursors_.push_back(file->cursor());
      seek({}, {source.files_.front()->size()});
    }

    bool read(Examples& examples) override {
      if (next_ == end_) return false;
      const size_t inputs = source_.format_.inputs.size();
      examples.features.resize(inputs);
      for (size_t i = 0; i < cursors_.size(); ++i) {
        host::located([&] { return concat(source_.paths_[i], ": example ", next_); },
                      [&] {
                        const ArrayFile& file = *source_.files_[i];
                        stored_.resize(file.example_bytes());
                        file.read(cursors_[i], stored_.data());
                        Column& column = i < inputs ? examples.features[i] : examples.labels;
                        i < inputs ? add_input(*source_.format_.inputs[i].encoder, file, column)
                                   : add_label(file, column);
                        column.end_example();
                      });
      }
      ++next_;
      return true;
    }

    Place place() const override { return {next_}; }

    void seek(Place first, Place end) override {
      next_ = first.offset;
      end_ = end.offset;
      for (size_t i = 0; i < cursors_.size(); ++i)
        source_.files_[i]->seek(cursors_[i], next_, end_);
    }

    double take_read_seconds() override {
      double seconds = 0;
      for (Cursor& cursor : cursors_) seconds += cursor.take_seconds();
      return seconds;
    }

    uint64_t take_checksum() override {
      uint64_t checksum = 0;
      for (Cursor& cursor : cursors_) checksum = std::rotl(checksum, 1) ^ cursor.take_checksum();
      return checksum;
    }

   private:
    void add_input(Encoder& encoder, const ArrayFile& file, Column& column) {
      const DType dtype = encoder.feature().dtype;
      if (dtype != file.dtype()) {
        const int64_t count = file.shape().count(1);
        converted_.resize(count * size_of(dtype));
        visit(file.dtype(), [&]<class From>(From) {
          visit_among<float, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool>(
              dtype, [&]<class To>(To) {
                convert_elements<To, From>(stored_.data(), converted_.data(), count);
              });
        });
      }
      const std::vector<std::byte>& bytes = dtype == file.dtype() ? stored_ : converted_;
      const std::string_view cell(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      encoder.encode({&cell, 1}, parsing_, column);
    }

    // By way of text, so that labels mean what they do in the other formats.
    void add_label(const ArrayFile& file, Column& column) {
      texts_.clear();
      visit(file.dtype(), [&]<class T>(T) {
        using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
        for (const T element : elements_of<T>(stored_)) {
          require(std::isfinite(convert<double>(element)), "the label is not a finite number");
          texts_.push_back(concat(convert<Wide>(element)));
        }
      });
      cells_.assign(texts_.begin(), texts_.end());
      source_.format_.label->encode(cells_, parsing_, column);
    }

    ArraySource& source_;
    Parsing parsing_;
    std::vector<Cursor> cursors_;
    int64_t next_ = 0;
    int64_t end_ = 0;
    std::vector<std::byte> stored_;
    std::vector<std::byte> converted_;
    std::vector<std::string> texts_;
    std::vector<std::string_view> cells_;
  };

  Format& format_;
  Paths paths_;
  std::vector<std::shared_ptr<const ArrayFile>> files_;
};

class ArrayFormat final : public Format {
 public:
  ArrayFormat(const JsonPath& section, Keys& keys) : Format(section, keys) {
    constexpr size_t kMostArrays = 100;
    const JsonPath train = section["train"];
    if (train.members().size() > kMostArrays)
      train.refuse(concat("has over ", kMostArrays, " arrays"));
    for (const auto& [key, path] : train.members()) {
      if (key == kLabelsKey) continue;
      add_input(key == "images" ? kDataBlob : key, std::make_unique<ArrayEncoder>(), path);
      keys_.push_back(key);
      array_names_.push_back(array_name_in(path.text()));
    }
    if (keys_.empty()) train.refuse("should name the file of 'data' and that of 'labels'");
    keys.emplace_back("columns");
    if (section.has("columns")) section["columns"].allow_only(keys_);
    for (const std::string& key : keys_) {
      columns_.push_back(section.has("columns") ? section["columns"].texts_or_none(key)
                                                : ColumnNames());
    }
    keys_.emplace_back(kLabelsKey);
  }

  bool joins_files() const override { return false; }
  ColumnNames columns_of(size_t input) const override { return columns_[input]; }

  Paths paths_in(const JsonPath& json) const override {
    json.allow_only(keys_);
    Paths paths;
    for (const std::string& key : keys_) paths.push_back(json[key].text());
    return paths;
  }

  std::unique_ptr<Source> open(const Paths& given, Pass pass) override {
    Paths paths = given;
    if (pass == Pass::predict) {
      // One archive serves for all inputs, whose arrays are named as they were in training.
      if (paths.size() == 1 && paths.front().ends_with(".npz")) {
        paths.clear();
        for (const std::string& name : array_names_) {
          paths.push_back(name.empty() ? given.front() : concat(given.front(), ":", name));
        }
      }
      require(paths.size() == inputs.size(), "the model takes a file for each of ",
              host::joined(std::span(keys_).first(inputs.size())), ", but ", paths.size(),
              " are given");
    }
    return std::make_unique<ArraySource>(*this, std::move(paths), pass);
  }

  std::unique_ptr<Source> open_arrays(const Arrays& arrays) override {
    const Paths names(keys_.begin(), keys_.end() - 1);
    given_arrays = arrays;
    // A lone array needs no name.
    if (names.size() == 1 && arrays.size() == 1 && arrays.contains(kDataBlob))
      given_arrays = {{names.front(), arrays.begin()->second}};
    const auto is_given = [&](const std::string& name) { return given_arrays.contains(name); };
    require(names.size() == arrays.size() && std::ranges::all_of(names, is_given),
            "the model takes an array for each of ", host::joined(names), ", and no other");
    return open(names, Pass::predict);
  }

 private:
  Keys keys_;
  std::vector<std::string> array_names_;
  std::vector<ColumnNames> columns_;
};

}  // namespace

std::shared_ptr<Format> array_format(const JsonPath& section, Keys& keys) {
  return std::make_shared<ArrayFormat>(section, keys);
}

}  // namespace opdock::train
