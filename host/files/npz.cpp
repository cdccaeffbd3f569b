#include "host/files/npz.hpp"

#include <zip.h>

#include <deque>

#include "host/core/sparse.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/files/npy.hpp"

namespace opdock::host {
namespace {

class SparseArchive {
 public:
  SparseArchive(Allocator& allocator, const std::string& path)
      : allocator_(allocator), archive_(path), names_(archive_.names()) {}

  Value array(const std::string& name) {
    const int64_t size = open(name);
    const auto read = [&](void* target, int64_t count) { return archive_.read(target, count); };
    Value value = located([&] { return name; }, [&] { return read_npy(allocator_, read, size); });
    char beyond = 0;
    require(read(&beyond, 1) == 0, "the array '", name, "' goes on after its ", value.type());
    return value;
  }

  // A string, which NumPy stores as bytes or as UTF-32.
  std::string text(const std::string& name) {
    open(name);
    std::string file(4096, '\0');
    archive_.read(file.data(), std::ssize(file));
    std::string text = file.substr(file.rfind('\n') + 1);
    std::erase(text, '\0');
    return text;
  }

 private:
  int64_t open(const std::string& name) {
    require(std::ranges::count(names_, name) > 0, "it has no array '", name,
            "', so it is no sparse tensor as scipy.sparse.save_npz writes them");
    return archive_.open(name);
  }

  Allocator& allocator_;
  NpzArchive archive_;
  std::vector<std::string> names_;
};

void copy_integers(const Value& source, const MutableTensor& target, const char* name) {
  require(source.shape() == target.shape(), "'", name, "' should have the shape ", target.shape(),
          ", but is ", source.type());
  for (int64_t i = 0; i < target.count(); ++i) {
    target.data<int64_t>()[i] = source.tensor().integer(i);
  }
}

Value read_archive(Allocator& allocator, const std::string& path) {
  SparseArchive archive(allocator, path);
  const std::string format = archive.text("format");
  require(format == "csr" || format == "row_sparse", "the format '", format,
          "' is not supported: convert it with tocsr()");
  const Value dims = archive.array("shape");
  const Value data = archive.array("data");
  const Value indices = archive.array("indices");
  Value value;
  value.describe(ValueType::tensor(data.type().dtype, given_shape(integers_in(dims.tensor())),
                                   storage_named(format)));
  value.allocate(allocator, indices.tensor().count());
  const MutableTensor tensor = value.tensor();
  require(data.shape() == tensor.values().shape(), "'data' should have the shape ",
          tensor.values().shape(), ", but is ", data.type());
  std::copy_n(data.tensor().bytes(), data.tensor().byte_size(), tensor.values().bytes());
  copy_integers(indices, tensor.indices(), "indices");
  if (format == "csr") copy_integers(archive.array("indptr"), tensor.offsets(), "indptr");
  check_structure(value);
  return value;
}

// Builds an archive in memory, so that it reaches the disk as every other file does.
class ArchiveBuilder {
 public:
  ArchiveBuilder() : memory_(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free) {
    if (memory_ != nullptr)
      archive_.reset(zip_open_from_source(memory_.get(), ZIP_TRUNCATE, nullptr));
    if (archive_ == nullptr) throw std::bad_alloc();
    zip_source_keep(memory_.get());
  }

  // The bytes must outlive it.
  void add(const char* name, std::string header, std::string_view bytes) {
    const auto fragment = [](std::string_view part) {
      return zip_buffer_fragment_t{reinterpret_cast<uint8_t*>(const_cast<char*>(part.data())),
                                   part.size()};
    };
    const zip_buffer_fragment_t parts[] = {fragment(headers_.emplace_back(std::move(header))),
                                           fragment(bytes)};
    zip_source_t* source =
        zip_source_buffer_fragment(archive_.get(), parts, bytes.empty() ? 1 : 2, 0);
    check(source != nullptr);
    const int64_t index = zip_file_add(archive_.get(), name, source, 0);
    if (index < 0) zip_source_free(source);
    // With a fixed date, equal tensors give equal files.
    constexpr uint16_t kFirstDayOf1980 = 1U << 5U | 1U;
    check(index >= 0 && zip_set_file_compression(archive_.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive_.get(), index, 0, kFirstDayOf1980, 0) == 0);
  }

  void add(const char* name, const Tensor& tensor) {
    add(name, npy_header(npy_dtype(tensor.dtype()), tensor.shape()), bytes_of(tensor));
  }

  std::string finish() {
    check(zip_close(archive_.get()) == 0);
    std::ignore = archive_.release();  // closing has freed it
    zip_stat_t status;
    require(zip_source_stat(memory_.get(), &status) == 0 && zip_source_open(memory_.get()) == 0,
            zip_error_strerror(zip_source_error(memory_.get())));
    std::string bytes(status.size, '\0');
    require(zip_source_read(memory_.get(), bytes.data(), bytes.size()) == std::ssize(bytes),
            "the archive is incomplete");
    return bytes;
  }

 private:
  void check(bool has_worked) const {
    if (!has_worked) fail(zip_strerror(archive_.get()));
  }

  std::deque<std::string> headers_;
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

std::string sparse_archive(const Tensor& tensor) {
  const std::string_view format = name_of(tensor.storage());
  ArchiveBuilder archive;
  archive.add("format.npy", npy_header(concat("|S", format.size()), {}), format);
  archive.add("shape.npy", npy_header(npy_dtype(DType::int64), {tensor.rank()}),
              {reinterpret_cast<const char*>(tensor.dims().data()), tensor.dims().size_bytes()});
  archive.add("data.npy", tensor.values());
  archive.add("indices.npy", tensor.indices());
  if (tensor.storage() == Storage::csr) archive.add("indptr.npy", tensor.offsets());
  return archive.finish();
}

}  // namespace

NpzArchive::NpzArchive(const std::string& path)
    : archive_(nullptr, zip_discard), array_(nullptr, zip_fclose) {
  int code = ZIP_ER_OK;
  archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
  if (archive_ != nullptr) return;
  require(code != ZIP_ER_NOZIP, "not a .npz archive, or truncated");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("cannot open it as a .npz archive: ", cause);
}

std::vector<std::string> NpzArchive::names() {
  std::vector<std::string> names;
  for (int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const char* text = zip_get_name(archive_.get(), i, 0);
    const std::string_view name = text != nullptr ? text : "";
    if (name.ends_with(".npy")) names.emplace_back(name.substr(0, name.size() - 4));
  }
  return names;
}

int64_t NpzArchive::open(const std::string& name) {
  name_ = name;
  const std::vector<std::string> all = names();
  const int64_t count = std::ranges::count(all, name);
  if (count == 0) fail("it has no array '", name, "', but these: ", joined(all));
  require(count == 1, "it has the array '", name, "' twice");
  const std::string file = name + ".npy";
  zip_stat_t entry;
  array_.reset(zip_fopen(archive_.get(), file.c_str(), 0));
  if (array_ == nullptr || zip_stat(archive_.get(), file.c_str(), 0, &entry) != 0) {
    fail("cannot read the array '", name, "': ", zip_strerror(archive_.get()));
  }
  return static_cast<int64_t>(entry.size);
}

int64_t NpzArchive::read(void* target, int64_t size) {
  constexpr int64_t kLargestRead = 1 << 30;  // zlib counts in 32 bits
  int64_t done = 0;
  while (array_ != nullptr && done < size) {
    const int64_t got = zip_fread(array_.get(), static_cast<char*>(target) + done,
                                  std::min(size - done, kLargestRead));
    if (got < 0) {
      require(zip_error_code_zip(zip_file_get_error(array_.get())) != ZIP_ER_CRC, "the array '",
              name_, "' fails its checksum");
      fail("the array '", name_, "' is damaged: ", zip_file_strerror(array_.get()));
    }
    if (got == 0) array_.reset();
    done += got;
  }
  return done;
}

Value read_sparse_npz(Allocator& allocator, const std::string& path) {
  const InputFile exists(path);
  return located([&] { return path; }, [&] { return read_archive(allocator, path); });
}

void write_sparse_npz(const Value& value, const std::string& path) {
  write_file(path, {located([&] { return "cannot write " + path; },
                            [&] { return sparse_archive(value.tensor()); })});
}

Value read_tensor_file(Allocator& allocator, const std::string& path) {
  return path.ends_with(".npz") ? read_sparse_npz(allocator, path) : read_npy(allocator, path);
}

std::string write_tensor_file(const Value& value, const std::string& stem) {
  const bool is_sparse = value.type().storage != Storage::dense;
  std::string path = stem + (is_sparse ? ".npz" : ".npy");
  is_sparse ? write_sparse_npz(value, path) : write_npy(value, path);
  return path;
}

}  // namespace opdock::host
