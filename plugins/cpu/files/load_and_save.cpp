// Caffe2's Load and Save, for minidb files. They reach files through the host, which may refuse.
#include <set>

#include "files/minidb.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kDefaultChunkSize = 1'000'000;

std::vector<std::string> texts(const Node& node, const char* name) {
  std::vector<std::string> list;
  const opd_attribute* attribute = node.find(name);
  for (int64_t i = 0; attribute != nullptr && i < attribute->count; ++i) {
    list.emplace_back(attribute->strings[i], attribute->string_sizes[i]);
  }
  return list;
}

std::vector<std::string> paths_of(const Node& node) {
  require(node.text("db_type") == "minidb", "the db_type '", node.text("db_type"),
          "' is not supported: only minidb is");
  std::vector<std::string> paths = texts(node, "dbs");
  if (paths.empty()) paths = texts(node, "db");
  require(!paths.empty(), "the attribute 'db' is missing");
  return paths;
}

// Without the first occurrence of the prefix, and all that is before it.
std::string_view stripped(std::string_view name, std::string_view prefix) {
  const size_t at = name.find(prefix);
  return at == std::string_view::npos ? name : name.substr(at + prefix.size());
}

// For inference and for runs, as both contexts find interfaces alike.
template <class Context>
std::string_view read_through_host(const Context* context, const std::string& path) {
  const auto* files =
      static_cast<const opd_files*>(context->find_interface(context->host, OPD_FILES, 1));
  require(files != nullptr, "cannot read ", path,
          ": the program does not allow nets to touch files (--allow-files, or allow_files)");
  const void* bytes = nullptr;
  uint64_t size = 0;
  check(files->read(context->host, path.c_str(), &bytes, &size));
  return {static_cast<const char*>(bytes), size};
}

class Load {
 public:
  explicit Load(const Node& node)
      : paths_(paths_of(node)),
        names_(texts(node, "source_blob_names")),
        added_(node.text("add_prefix")),
        stripped_(node.text("strip_prefix")) {
    require(node.output_count() > 0,
            "Load must name its outputs; to load a whole checkpoint, give it as the init file");
    require(names_.empty() || std::ssize(names_) == node.output_count(),
            "source_blob_names should have a name for each output");
    for (int i = static_cast<int>(names_.size()); i < node.output_count(); ++i) {
      names_.emplace_back(node.output_name(i));
    }
  }

  static void infer(const InferContext& c) {
    Load(c).for_each_output(c.context(), [&](int index, const minidb::Blob& blob) {
      blob.kind == OPD_STRINGS ? c.output_strings(index, blob.shape)
                               : c.output(index, blob.dtype, blob.shape);
    });
  }

  void run(const RunContext& c) const {
    for_each_output(c.abi(), [&](int index, const minidb::Blob& blob) {
      const MutableTensor output = c.output(index);
      require(output.abi()->kind == blob.kind && output.shape() == blob.shape &&
                  (blob.kind == OPD_STRINGS || output.dtype() == blob.dtype),
              "the type of '", names_[index], "' in the file has changed since planning");
      if (blob.kind == OPD_TENSOR) return minidb::read_elements(blob, output.bytes());
      const minidb::Strings strings(blob);
      strings.copy_to(c.allocate(index, blob.shape, strings.byte_size()));
    });
  }

 private:
  template <class Context, class Use>
  void for_each_output(const Context* context, const Use& use) const {
    std::map<std::string, minidb::Blob> found;
    for (const std::string& path : paths_) {
      for (auto& [key, blob] : minidb::list(read_through_host(context, path))) {
        const std::string name = concat(added_, stripped(key, stripped_));
        require(
            found.emplace(name, std::move(blob)).second || std::ranges::count(names_, name) == 0,
            "'", name, "' is stored twice");
      }
    }
    for (int i = 0; i < std::ssize(names_); ++i) {
      const auto entry = found.find(names_[i]);
      require(entry != found.end(), paths_.front(),
              paths_.size() > 1 ? " and the others have" : " has", " no blob '", names_[i], "'");
      require(entry->second.kind != OPD_OBJECT, "'", names_[i], "' is a ", entry->second.type,
              ", which cannot be loaded");
      use(i, entry->second);
    }
  }

  std::vector<std::string> paths_;
  std::vector<std::string> names_;
  std::string added_;
  std::string stripped_;
};

class Save {
 public:
  explicit Save(const Node& node)
      : path_(paths_of(node).front()),
        names_(texts(node, "blob_name_overrides")),
        chunk_size_(node.integer("chunk_size")) {
    if (chunk_size_ <= 0) chunk_size_ = chunk_size_ == 0 ? INT64_MAX : kDefaultChunkSize;
    require(names_.empty() || std::ssize(names_) == node.input_count(),
            "blob_name_overrides should have a name for each input");
    for (int i = static_cast<int>(names_.size()); i < node.input_count(); ++i) {
      names_.emplace_back(stripped(node.input_name(i), node.text("strip_prefix")));
    }
    std::set<std::string_view> seen;
    for (const std::string& name : names_) {
      require(seen.insert(name).second, "'", name, "' would be stored twice");
      require(name.find(minidb::kChunkMark) == std::string::npos, "'", name,
              "' cannot be stored: minidb keeps '#%' for chunks");
    }
  }

  static void infer(const InferContext& c) {
    const Save checked(c);
    for (int i = 0; i < c.input_count(); ++i) {
      require(c.input(i).abi()->kind != OPD_OBJECT, "'", c.input_name(i),
              "' is no tensor, and cannot be saved");
    }
  }

  void run(const RunContext& c) const {
    std::string file;
    for (int i = 0; i < c.input_count(); ++i) {
      minidb::append_blob(file, names_[i], c.input(i), chunk_size_);
    }
    c.write_file(path_.c_str(), file);
  }

 private:
  std::string path_;
  std::vector<std::string> names_;
  int64_t chunk_size_;
};

void declare_database(Definition& definition) {
  definition.optional("db", AttributeType::text, "The file.")
      .required("db_type", AttributeType::text, "minidb.")
      .attribute("strip_prefix", "", "Taken off names, with all that is before it.")
      .side_effect()
      .on_cpu()
      .no_gradient();
}

}  // namespace

void add_load_and_save(Registry& r) {
  r.define("Load", "Reads blobs from files, which must exist when the net is planned.")
      .output("blobs", "The blobs to read, by their names.", kOptional | kVariadic)
      .with(declare_database)
      .optional("dbs", AttributeType::texts, "Several files, in place of db.")
      .attribute("add_prefix", "", "Put before the stored names.")
      .optional("source_blob_names", AttributeType::texts, "Looked up in place of the outputs'.")
      .attribute("load_all", 0, "Caffe2's. Only the outputs are loaded, and they must be named.")
      .infer(Load::infer);
  r.kernel<Load>("Load", {}).runs_when_empty();

  r.define("Save", "Writes blobs to a file, atomically.")
      .input("blobs", "The blobs to write, under their names.", kVariadic)
      .with(declare_database)
      .optional("blob_name_overrides", AttributeType::texts, "Stored in place of the inputs'.")
      .attribute("chunk_size", -1, "Elements in a record: -1 is a million, and 0 is all.")
      .infer(Save::infer);
  r.kernel<Save>("Save", {kAnyDType}).runs_when_empty();
}

}  // namespace opdock::cpu
