// Writes ONNX. It is a library apart from the reader, as a program that only predicts needs none of
// it.
#include "translation.hpp"

namespace opdock::onnx_writer {
namespace {

bool expresses(const Node& node) { return all_operators().find(node) != nullptr; }

void add_all(Registry& registry) {
  registry.writer<expresses, write_model>("ONNX",
                                          "Opset 21, or up to 23 where an operator needs that.");
}

}  // namespace
}  // namespace opdock::onnx_writer

OPDOCK_PLUGIN("onnx_writer", OPDOCK_VERSION, opdock::onnx_writer::add_all)
