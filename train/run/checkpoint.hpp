// A checkpoint file: all that an init net creates, and a note. docs/formats.md has its layout.
#pragma once

#include "host/core/workspace.hpp"
#include "host/host.hpp"
#include "host/model/bundle.hpp"

namespace opdock::train {

struct Checkpoint {
  std::map<std::string, host::Value> blobs;
  std::string note;       // the trainer's position
  std::string optimizer;  // whose state it holds; empty where the file does not say
};

// Each once, in order.
std::vector<std::string> blobs_created_by(const host::Net& init);

// Writes those blobs, from any device. It leaves out objects whose type cannot be saved, such as a
// mutex. The file is on the disk when it returns, and a failure leaves no trace of it.
void write_checkpoint(host::Host& host, host::Workspace& workspace,
                      const std::vector<std::string>& blobs, const std::string& note,
                      const std::string& path, const std::string& optimizer = "");

// Throws an Error whose status is OPD_UNSUPPORTED for a sound file that this program cannot use.
Checkpoint read_checkpoint(host::Host& host, const host::Bytes& file,
                           host::Checksums checksums = host::Checksums::verify);

// Replaces those blobs of a workspace in which the init net has run, each on its device. Unless the
// checkpoint has just these, and of the same types, it throws and changes nothing.
void restore(host::Host& host, Checkpoint checkpoint, const std::vector<std::string>& blobs,
             host::Workspace& workspace);

}  // namespace opdock::train
