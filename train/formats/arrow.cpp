#include "train/formats/arrow.hpp"

#include <cstring>

namespace opdock::train {
namespace {

template <class Struct>
struct Released : Struct {
  Released() : Struct{} {}
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() {
    if (this->release != nullptr) this->release(this);
  }
};

DType arrow_dtype(std::string_view format) {
  constexpr std::string_view kLetters = "cCsSiIlLefg";
  constexpr DType kDTypes[] = {DType::int8,    DType::uint8,   DType::int16,  DType::uint16,
                               DType::int32,   DType::uint32,  DType::int64,  DType::uint64,
                               DType::float16, DType::float32, DType::float64};
  const size_t at = format.size() == 1 ? kLetters.find(format.front()) : std::string_view::npos;
  return at == std::string_view::npos ? DType::none : kDTypes[at];
}

bool is_any_of(std::string_view format, std::initializer_list<std::string_view> formats) {
  return std::ranges::count(formats, format) > 0;
}

// One array with its type. Positions count from its offset.
class ArrowValues {
 public:
  ArrowValues(const ArrowSchema& schema, const ArrowArray& array)
      : array_(array), format_(schema.format), dtype_(arrow_dtype(format_)) {
    if (schema.dictionary != nullptr) {
      kind_ = Kind::dictionary;
      inner_ = std::make_unique<ArrowValues>(*schema.dictionary, *array.dictionary);
    } else if (is_any_of(format_, {"+l", "+L"}) || format_.starts_with("+w:")) {
      kind_ = Kind::list;
      inner_ = std::make_unique<ArrowValues>(*schema.children[0], *array.children[0]);
      if (format_[1] == 'w') std::from_chars(format_.begin() + 3, format_.end(), parameter_);
    } else if (format_.starts_with("d:") &&
               (std::ranges::count(format_, ',') == 1 || format_.ends_with(",128"))) {
      kind_ = Kind::decimal;
      std::from_chars(format_.begin() + format_.find(',') + 1, format_.end(), parameter_);
    } else if (dtype_ != DType::none) {
      kind_ = Kind::number;
    } else if (is_any_of(format_, {"u", "U", "z", "Z"})) {
      kind_ = Kind::text;
    } else if (is_any_of(format_, {"vu", "vz"})) {
      kind_ = Kind::view;
    } else if (is_any_of(format_, {"b", "n"})) {
      kind_ = format_ == "b" ? Kind::truth : Kind::null;
    }
  }

  void copy_to(TableColumn& column, int64_t first, int64_t count) const {
    column.refusal = refusal();
    if (!column.refusal.empty()) return;
    if (kind_ == Kind::number && (array_.null_count == 0 || is_floating(dtype_)))
      return copy_numbers(column, first, count);
    for (int64_t row = first; row < first + count; ++row) {
      if (kind_ != Kind::list) {
        add_text(column, row);
        continue;
      }
      const auto [begin, end] = is_null(row) ? std::pair<int64_t, int64_t>() : bounds(row);
      require(end - begin <= INT32_MAX, "a list has too many items");
      column.sizes.push_back(static_cast<int32_t>(end - begin));
      for (int64_t item = begin; item < end; ++item) inner_->add_text(column, item);
    }
  }

 private:
  enum class Kind { unknown, null, truth, number, decimal, text, view, dictionary, list };

  std::string refusal() const {
    if (inner_ != nullptr)
      return inner_->kind_ == Kind::list ? "holds nested lists" : inner_->refusal();
    if (kind_ != Kind::unknown) return "";
    return concat(
        "holds ",
        format_.starts_with('t') ? "dates or times" : concat("Arrow's type '", format_, "'"),
        "; convert it to numbers or text");
  }

  template <class T>
  T element(int buffer, int64_t position) const {
    T value;
    std::memcpy(&value, bytes(buffer) + (array_.offset + position) * sizeof(T), sizeof(T));
    return value;
  }
  const char* bytes(int64_t buffer) const {
    return static_cast<const char*>(array_.buffers[buffer]);
  }
  bool bit(int buffer, int64_t position) const {
    position += array_.offset;
    return (bytes(buffer)[position / 8] >> position % 8 & 1) != 0;
  }
  bool is_null(int64_t position) const {
    return kind_ == Kind::null ||
           (array_.null_count != 0 && bytes(0) != nullptr && !bit(0, position));
  }

  // Of a list's items, or of a string's bytes.
  std::pair<int64_t, int64_t> bounds(int64_t at) const {
    if (format_.starts_with("+w:"))
      return {(array_.offset + at) * parameter_, (array_.offset + at + 1) * parameter_};
    if (format_.back() < 'a') return {element<int64_t>(1, at), element<int64_t>(1, at + 1)};
    return {element<int32_t>(1, at), element<int32_t>(1, at + 1)};
  }

  void copy_numbers(TableColumn& column, int64_t first, int64_t count) const {
    const int64_t size = size_of(column.dtype = dtype_);
    if (count > 0) column.bytes.assign(bytes(1) + (array_.offset + first) * size, count * size);
    for (int64_t i = 0; array_.null_count != 0 && i < count; ++i) {
      // All ones are a NaN in every width.
      if (is_null(first + i)) std::memset(&column.bytes[i * size], 0xFF, size);
    }
  }

  void add_text(TableColumn& column, int64_t at) const {
    if (is_null(at)) return column.add("");
    NumberText buffer;
    switch (kind_) {
      case Kind::truth: return column.add(bit(1, at) ? "true" : "false");
      case Kind::number:
        return column.add_number(number_text(dtype_, bytes(1), array_.offset + at, buffer));
      case Kind::decimal: return column.add_number(decimal_text(at));
      case Kind::view: return column.add(viewed_text(at));
      case Kind::dictionary:
        return visit(dtype_, [&]<class T>(T) {
          inner_->add_text(column, convert<int64_t>(element<T>(1, at)));
        });
      default: {
        const auto [begin, end] = bounds(at);
        column.add({bytes(2) + begin, bytes(2) + end});
      }
    }
  }

  // A short string stands in its view, and a long one's view says where it is.
  std::string_view viewed_text(int64_t at) const {
    constexpr int32_t kLongestInline = 12;
    const auto view = element<std::array<int32_t, 4>>(1, at);
    return {view[0] <= kLongestInline ? bytes(1) + (array_.offset + at) * sizeof view + 4
                                      : bytes(2 + int64_t{view[2]}) + view[3],
            static_cast<size_t>(view[0])};
  }

  std::string decimal_text(int64_t at) const {
    __extension__ using Wide = __int128;
    const auto number = element<Wide>(1, at);
    std::string digits(std::max<int64_t>(-parameter_, 0), '0');
    for (Wide rest = number; rest != 0 || std::ssize(digits) <= parameter_; rest /= 10)
      digits += static_cast<char>('0' + std::abs(static_cast<int>(rest % 10)));
    // As a float is spelled, without zeros at its end.
    const size_t places = std::max<int64_t>(parameter_, 0);
    const size_t zeros = std::min(digits.find_first_not_of('0'), places);
    if (zeros < places) digits.insert(places, ".");
    digits.erase(0, zeros);
    if (number < 0) digits += '-';
    return {digits.rbegin(), digits.rend()};
  }

  const ArrowArray& array_;
  std::string_view format_;
  DType dtype_;
  Kind kind_ = Kind::unknown;
  int64_t parameter_ = 0;  // a fixed list's size, or a decimal's scale
  std::unique_ptr<ArrowValues> inner_;
};

void check_arrow_status(ArrowArrayStream& stream, int status) {
  if (status == 0) return;
  const char* cause = stream.get_last_error(&stream);
  fail("reading the table failed: ",
       cause != nullptr ? std::string(cause) : std::generic_category().message(status));
}

}  // namespace

void read_arrow_stream(ArrowArrayStream& stream, int64_t most_rows, char decimal_mark,
                       host::FunctionRef<bool(const std::string& name)> is_wanted,
                       host::FunctionRef<void(std::span<const TableColumn>)> take) {
  require(stream.release != nullptr, "the table's stream has been read already");
  Released<ArrowSchema> schema;
  check_arrow_status(stream, stream.get_schema(&stream, &schema));
  require(std::string_view(schema.format) == "+s", "the data is one column, and no table");
  std::vector<TableColumn> columns;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < schema.n_children; ++i) {
    const std::string name = schema.children[i]->name != nullptr ? schema.children[i]->name : "";
    // That is pandas' index, which a Parquet file keeps.
    if (name.starts_with("__index_level_") || !is_wanted(name)) continue;
    columns.emplace_back().name = name;
    columns.back().decimal_mark = decimal_mark;
    positions.push_back(i);
  }
  for (bool has_rows = false;;) {
    Released<ArrowArray> batch;
    check_arrow_status(stream, stream.get_next(&stream, &batch));
    if (batch.release == nullptr) return has_rows ? void() : take(columns);
    for (int64_t first = 0; first < batch.length; first += most_rows) {
      for (size_t i = 0; i < columns.size(); ++i) {
        columns[i].clear();
        ArrowValues(*schema.children[positions[i]], *batch.children[positions[i]])
            .copy_to(columns[i], batch.offset + first, std::min(most_rows, batch.length - first));
      }
      take(columns);
      has_rows = true;
    }
  }
}

}  // namespace opdock::train
