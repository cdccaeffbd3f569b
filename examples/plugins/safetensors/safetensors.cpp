// Reads weights from safetensors files: a uint64 size, a JSON header of that size, and the
// elements.
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <opdock/reader.hpp>

namespace {

using namespace opdock;
using nlohmann::json;

constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit

uint64_t header_size(std::string_view file) {
  uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  return size;
}

bool is_safetensors(std::string_view file) {
  return file.size() > 8 && file[8] == '{' && header_size(file) <= kLargestHeader;
}

DType dtype_of(const std::string& name) {
  const std::map<std::string, DType> dtypes{{"F64", DType::float64}, {"F32", DType::float32},
                                            {"F16", DType::float16}, {"I64", DType::int64},
                                            {"I32", DType::int32},   {"I16", DType::int16},
                                            {"I8", DType::int8},     {"U16", DType::uint16},
                                            {"U8", DType::uint8},    {"BOOL", DType::boolean}};
  require(dtypes.contains(name), "the dtype ", name, " is not supported");
  return dtypes.at(name);
}

std::vector<int64_t> sizes_in(const json& list) {
  const auto is_size = [](const json& n) {
    return n.is_number_unsigned() && n.get<uint64_t>() <= INT64_MAX;
  };
  require(list.is_array() && std::all_of(list.begin(), list.end(), is_size),
          "its shape and its offsets should be lists of sizes");
  return list.get<std::vector<int64_t>>();
}

// The host checks that the bytes fit the dtype and the shape, and uses them where they lie.
void read_tensor(const ReadContext& c, const std::string& name, const json& entry,
                 std::string_view data) {
  const std::vector<int64_t> offsets = sizes_in(entry.at("data_offsets"));
  require(offsets.size() == 2 && offsets[0] <= offsets[1] && offsets[1] <= std::ssize(data),
          "its bytes are not in the file, which may be cut short");
  c.constant(name, dtype_of(entry.at("dtype")), Shape(sizes_in(entry.at("shape"))),
             data.substr(offsets[0], offsets[1] - offsets[0]));
}

void read_safetensors(const ReadContext& c) {
  const uint64_t size = header_size(c.file());
  require(8 + size <= c.file().size(), "the file is cut short in its header");
  const json header = json::parse(c.file().substr(8, size));
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name != "__metadata__") read_tensor(c, name, entry, c.file().substr(8 + size));
    } catch (const std::exception& error) {
      fail("the tensor '", name, "': ", error.what());
    }
  }
}

void add_reader(Registry& r) {
  r.reader<is_safetensors, read_safetensors>("safetensors", "Weights, for --init.");
}

}  // namespace

OPDOCK_PLUGIN("safetensors", "1.0", add_reader)
