#include "train/run/warm_start.hpp"

#include <filesystem>

#include "host/core/text.hpp"
#include "host/files/npy.hpp"
#include "host/model/model_files.hpp"
#include "train/export.hpp"
#include "train/optimizer.hpp"
#include "train/run/output_folder.hpp"

namespace opdock::train {
namespace {

using Blobs = std::map<std::string, host::Value>;

Tensor stored_rows_of(const host::Value& value) {
  return value.type().is_dense() ? value.tensor() : value.tensor().values();
}

// A checkpoint may be of a later step than the export, or of another run.
bool holds_model(const Checkpoint& checkpoint, const host::ModelContents& model) {
  return std::ranges::all_of(model.net.inputs, [&](const std::string& name) {
    const auto own = model.weights.find(name);
    const auto saved = checkpoint.blobs.find(name);
    return own == model.weights.end() ||
           (saved != checkpoint.blobs.end() && saved->second.type() == own->second.type() &&
            host::bytes_of(stored_rows_of(saved->second)) ==
                host::bytes_of(stored_rows_of(own->second)));
  });
}

std::optional<Checkpoint> checkpoint_of(host::Host& host, const host::ModelContents& model,
                                        const std::string& folder) {
  for (const std::string& path : checkpoints_in(folder)) {
    try {
      Checkpoint checkpoint = read_checkpoint(host, host::map_file(path));
      if (holds_model(checkpoint, model)) return checkpoint;
    } catch (const Error& error) {
      if (error.status() == OPD_OUT_OF_MEMORY) throw;
      host.log(OPD_LOG_WARNING, concat(path, " is passed over: ", error.what()));
    }
  }
  return std::nullopt;
}

// `target` is on the CPU.
void copy_rows(const host::Value& source, host::Value& target, host::Allocator& allocator) {
  const Tensor from = stored_rows_of(source);
  const auto row_of = [&](int64_t at) {
    return source.type().is_dense() ? at : source.tensor().indices().integer(at);
  };
  const int64_t rows = from.rank() == 0 ? 1 : from.dim(0);
  const int64_t width = rows == 0 ? 0 : from.count() / rows;
  // A lazy optimizer's state starts without rows.
  const bool is_packed = !target.type().is_dense() && target.stored() < target.shape()[0];
  if (is_packed) target.allocate(allocator, rows);
  const MutableTensor to = target.type().is_dense() ? target.tensor() : target.tensor().values();
  for (int64_t at = 0; is_packed && at < rows; ++at)
    target.tensor().indices().data<int64_t>()[at] = row_of(at);
  visit_among<float, Half>(from.dtype(), [&]<class From>(From) {
    visit_among<float, Half>(to.dtype(), [&]<class To>(To) {
      for (int64_t at = 0; at < rows; ++at) {
        const From* row = from.data<From>() + at * width;
        std::transform(row, row + width, to.data<To>() + (is_packed ? at : row_of(at)) * width,
                       [](From number) { return convert<To>(number); });
      }
    });
  });
}

void take_over(Replica& replica, const std::string& blob, const host::Value& earlier) {
  host::Blob& own = replica.workspace().at(blob);
  const Shape& shape = own.value().shape();
  const Shape& before = earlier.shape();
  require(earlier.type().kind == OPD_TENSOR && earlier.type().storage != Storage::csr &&
              (before == shape || (before.rank() == shape.rank() && before[0] < shape[0] &&
                                   before.slice(1) == shape.slice(1))),
          "'", blob, "' is ", earlier.type(), " there, and ", own.value().type(),
          " here; only the number of rows can grow");
  host::Host& host = replica.host();
  host::Allocator& home = host.allocator(own.value().device());
  own.move_to(host.allocator());
  copy_rows(earlier, own.edit(), host.allocator());
  own.move_to(home);
  earlier.release_pages();
}

}  // namespace

void warm_start(Replica& replica, const std::string& export_path, const std::string& optimizer) {
  require(replica.model().pretrained.empty(),
          "a job with a model file goes on from an earlier one by naming its tuned_*.opdock as the "
          "'file'");
  host::Host& host = replica.host();
  const auto warn = [&](const std::string& text) { host.log(OPD_LOG_WARNING, text); };
  const std::string bundle = host::find_model_file(export_path);
  std::string saved_format;
  const host::ModelContents model = read_export(host, bundle, saved_format);
  const std::optional<Checkpoint> checkpoint =
      checkpoint_of(host, model, std::filesystem::absolute(bundle).parent_path());
  const Blobs& blobs = checkpoint ? checkpoint->blobs : model.weights;

  std::vector<std::string> fresh;
  for (const Parameter& parameter : replica.model().parameters) {
    const auto found = blobs.find(parameter.name);
    if (found == blobs.end()) {
      require(!blobs.contains(parameter.name + "/rowwise"), "its tables are quantized");
      fresh.push_back(parameter.name);
      continue;
    }
    take_over(replica, parameter.name, found->second);
    if (parameter.master() == parameter.name) continue;
    const auto master = blobs.find(parameter.master());
    take_over(replica, parameter.master(), (master == blobs.end() ? found : master)->second);
  }
  require(fresh.size() < replica.model().parameters.size(), "it has none of the job's parameters");
  if (!fresh.empty())
    warn(concat(bundle, " lacks these parameters, which start anew: ", host::joined(fresh)));

  if (!checkpoint) {
    return warn("the optimizer starts anew, as no checkpoint of " + bundle + " is beside it");
  }
  if (checkpoint->optimizer != optimizer) {
    return warn(concat("the optimizer starts anew, as the checkpoint's is not ", optimizer));
  }
  // The count of steps is left out, so that the schedule starts at its beginning.
  for (const std::string& blob : replica.state()) {
    const auto found = blobs.find(blob);
    if (blob.starts_with("optimizer/") && blob != kIterationBlob && found != blobs.end())
      take_over(replica, blob, found->second);
  }
}

}  // namespace opdock::train
