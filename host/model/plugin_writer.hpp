// The host's side of the writers that plugins register; see opdock/abi/writer.h.
#pragma once

#include "host/host.hpp"
#include "host/model/bundle.hpp"

namespace opdock::host {

inline constexpr std::string_view kOnnxFormat = "ONNX";

// It leaves out the model's front. A failure writes nothing.
void write_with(const WriterEntry& writer, Host& host, const ModelView& model,
                const std::string& path);

// As ONNX if the name ends with .onnx, and otherwise as a bundle.
void write_model(Host& host, const ModelView& model, const std::string& path);

}  // namespace opdock::host
