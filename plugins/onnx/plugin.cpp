// Reads ONNX models. It has no kernel: every node becomes standard operators, or a plugin's.
#include <protozero/exception.hpp>

#include "converter.hpp"
#include "other_files.hpp"
#include "parameters.hpp"
#include "tensors.hpp"

namespace opdock::onnx {
namespace {

// Writers start with ir_version, and go on with another of a model's fields. A NetDef starts with
// text.
bool is_onnx(Text file) {
  return file.size() >= 3 && file[0] == 0x08 && file[1] > 0 && file[1] < 64 &&
         Text("\x12\x1a\x22\x28\x32\x3a\x42\x72").find(file[2]) != Text::npos;
}

// Its dimensions, each a field of its own, and then its element type.
bool is_tensor(Text file) {
  size_t at = 0;
  const auto ends_number = [](char byte) { return (byte & 0x80) == 0; };
  while (at < file.size() && file[at] == 0x08)
    at = std::ranges::find_if(file.substr(at + 1), ends_number) - file.begin() + 1;
  return at + 1 < file.size() && file[at] == 0x10 && file[at + 1] > 0 && file[at + 1] < 64;
}

void read_model(const ReadContext& c) {
  ModelProto model = parse_model(c.file());
  if (model.graph) restore_parameters(*model.graph);
  convert(c, model);
}

void read_tensor(const ReadContext& c) {
  const TensorProto tensor = parse_tensor(c.file());
  add_tensor(c, tensor.name.empty() ? "tensor" : std::string(tensor.name), tensor);
}

template <void (*Read)(const ReadContext&)>
void read_protobuf(const ReadContext& c) {
  try {
    Read(c);
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the ONNX file is cut short or damaged: a field reaches beyond its end");
  } catch (const protozero::exception&) {
    fail("the ONNX file is damaged: it is no valid protobuf");
  }
}

void add_readers(Registry& registry) {
  registry.reader<is_onnx, read_protobuf<read_model>>("onnx", "ONNX models, of opsets 7 to 29.");
  registry.reader<is_tensor, read_protobuf<read_tensor>>("onnx-tensor",
                                                         "One tensor, as in ONNX's test folders.");
  add_other_files(registry);
}

}  // namespace
}  // namespace opdock::onnx

OPDOCK_PLUGIN("onnx", OPDOCK_VERSION, opdock::onnx::add_readers)
