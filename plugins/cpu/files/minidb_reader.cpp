// Reads Caffe2's checkpoints, and what predictor_exporter.save_to_db writes: a checkpoint with a
// MetaNetDef in one of its blobs.
#include <protozero/pbf_writer.hpp>
#include <set>

#include "files/minidb.hpp"
#include "opdock/reader.hpp"

namespace opdock::cpu {
namespace {

using minidb::field_of;
using minidb::fields_of;

// Caffe2's predictor_consts.
constexpr std::string_view kDescriptionBlob = "!!META_NET_DEF";
constexpr std::string_view kReaderBlob = "!!PREDICTOR_DBREADER";
constexpr std::string_view kPredictNet = "PREDICT_NET_TYPE";

constexpr int64_t kLargestDescription = 16 << 20;

// Its numbers of fields.
enum MetaNetField { kMetaBlobs = 1, kMetaNets = 2, kMetaModelInfo = 3 };
enum MetaEntryField { kMetaKey = 1, kMetaValue = 2 };
enum NetDefField { kNetName = 1, kNetOperators = 2, kNetType = 3, kNetDevice = 5 };
enum OperatorDefField { kOperatorInputs = 1, kOperatorOutputs = 2 };

// A MetaNetDef. The keys of a model that was exported under a name end with that name.
class PredictorDescription {
 public:
  explicit PredictorDescription(const minidb::Blob& blob) {
    require(blob.kind == OPD_STRINGS && blob.shape.count() == 1, "it is no string");
    message_ = minidb::Strings(blob).items().front();
    require(std::ssize(message_) <= kLargestDescription, "it exceeds the limit of 16 MiB");
    std::set<std::string_view> suffixes;
    for (const std::string_view net : fields_of(message_, kMetaNets)) {
      const std::string_view key = field_of(net, kMetaKey);
      if (key.starts_with(kPredictNet)) suffixes.insert(key.substr(kPredictNet.size()));
    }
    require(suffixes.size() == 1 || suffixes.contains(""),
            "the file should have one predict net, and has ", suffixes.size());
    suffix_ = *suffixes.begin();
  }

  std::string_view net(std::string_view key) const {
    return field_of(entry(kMetaNets, key), kMetaValue);
  }
  std::vector<std::string_view> blobs(std::string_view key) const {
    return fields_of(entry(kMetaBlobs, key), kMetaValue);
  }
  std::string_view model_info() const { return field_of(message_, kMetaModelInfo); }

 private:
  std::string_view entry(MetaNetField list, std::string_view key) const {
    const std::string wanted = concat(key, suffix_);
    for (const std::string_view found : fields_of(message_, list)) {
      if (field_of(found, kMetaKey) == wanted) return found;
    }
    return "";
  }

  std::string_view message_;
  std::string_view suffix_;
};

// The global init net without the operators that read the file itself, and then the operators of
// the init net for each session.
std::string joined_init_net(const PredictorDescription& description, const minidb::Blobs& blobs) {
  std::string joined;
  protozero::pbf_writer net(joined);
  const auto add = [&](NetDefField field, std::string_view bytes) {
    if (!bytes.empty()) net.add_bytes(field, bytes.data(), bytes.size());
  };
  const std::string_view global = description.net("GLOBAL_INIT_NET_TYPE");
  for (const NetDefField field : {kNetName, kNetType, kNetDevice})
    add(field, field_of(global, field));
  for (const std::string_view op : fields_of(global, kNetOperators)) {
    if (std::ranges::count(fields_of(op, kOperatorInputs), kReaderBlob) == 0) {
      add(kNetOperators, op);
      continue;
    }
    for (const std::string_view name : fields_of(op, kOperatorOutputs)) {
      require(blobs.contains(name) && blobs.at(name).kind != OPD_OBJECT,
              "the minidb file is truncated or damaged: it lacks '", name, "'");
    }
  }
  for (const std::string_view op :
       fields_of(description.net("PREDICT_INIT_NET_TYPE"), kNetOperators)) {
    add(kNetOperators, op);
  }
  return joined;
}

void read_predictor(const ReadContext& c, const minidb::Blobs& blobs) {
  const PredictorDescription description(blobs.at(kDescriptionBlob));
  c.net().parse(description.net(kPredictNet));
  c.init_net().parse(joined_init_net(description, blobs));
  for (const std::string_view name : description.blobs("INPUTS_BLOB_TYPE")) c.net().input(name);
  for (const std::string_view name : description.blobs("OUTPUTS_BLOB_TYPE")) c.net().output(name);
  protozero::pbf_tag_type number = 0;
  for (const char* key : {"project", "model_class", "version"}) {
    const std::string_view value = field_of(description.model_info(), ++number);
    if (!value.empty()) c.metadata(key, value);
  }
}

void read_stored_blob(const ReadContext& c, std::string_view name, const minidb::Blob& blob) {
  if (blob.kind == OPD_TENSOR) {
    minidb::read_elements(blob, c.allocate(name, blob.dtype, blob.shape).bytes());
  } else if (blob.kind == OPD_STRINGS) {
    const minidb::Strings strings(blob);
    strings.copy_to(c.allocate_strings(name, blob.shape, strings.byte_size()));
  } else {
    c.warn("'", name, "' is a ", blob.type, ", and is not loaded");
  }
}

void read_minidb(const ReadContext& c) {
  const minidb::Blobs blobs = minidb::list(c.file());
  for (const auto& [name, blob] : blobs) {
    try {
      if (name != kDescriptionBlob) {
        read_stored_blob(c, name, blob);
      } else if (!c.weights_only()) {
        read_predictor(c, blobs);
      }
    } catch (const Error& error) {
      throw Error(concat("the blob '", name, "': ", error.what()), error.status());
    }
  }
}

}  // namespace

void add_minidb_reader(Registry& r) {
  r.reader<minidb::looks_like, read_minidb>("minidb", "Caffe2's checkpoints and predictor files.");
}

}  // namespace opdock::cpu
