// Reading a model from files of any of the formats, which their contents tell.
#pragma once

#include "host/host.hpp"
#include "host/model/bundle.hpp"

namespace opdock::host {

// `model` is a net, a bundle or a file that a plugin reads. `init`, which may be null, is a net, a
// checkpoint or such a file, and its weights replace the model's own. Lent bytes are not kept.
ModelContents read_model(Host& host, const Bytes& model, const Bytes* init,
                         Checksums checksums = Checksums::verify);

// In a folder, model.opdock or else the only model.*; any other path stays as it is.
std::string find_model_file(const std::string& path);

// `model_path` may be a folder. With an empty `init_path` for none.
ModelContents read_model(Host& host, const std::string& model_path, const std::string& init_path,
                         Checksums checksums = Checksums::verify);

}  // namespace opdock::host
