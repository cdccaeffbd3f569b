// Opens plugins' shared objects.
#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <filesystem>
#include <vector>

#include "host/files/file.hpp"
#include "host/registry/plugin.hpp"
#include "opdock/error.hpp"

namespace opdock::host {
namespace {

// The system's loader maps segments without looking at the file's size, and then dies of SIGBUS.
void require_whole_file(const std::string& path) {
  InputFile file(path);
  Elf64_Ehdr header{};
  const int64_t got = file.read(&header, sizeof header);
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && file.size(), path,
          " is not a shared object");
  const auto size = static_cast<uint64_t>(file.size().value_or(0));
  const auto require_within = [&](uint64_t offset, uint64_t length) {
    require(got == sizeof header && offset <= size && length <= size - offset, path,
            " is truncated");
  };
  require_within(0, sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phoff != sizeof header) return;
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  const size_t table_size = segments.size() * sizeof(Elf64_Phdr);
  require_within(header.e_phoff, table_size);
  file.read(segments.data(), static_cast<int64_t>(table_size));
  for (const Elf64_Phdr& segment : segments) require_within(segment.p_offset, segment.p_filesz);
}

// Vendors' libraries start threads and leave handlers behind, which crash once their code is gone.
// So whatever a plugin links stays until the process ends, and only the plugin itself is unmapped.
void keep_dependencies_mapped(void* plugin) {
  link_map* map = nullptr;
  require(dlinfo(plugin, RTLD_DI_LINKMAP, &map) == 0, "the loader does not know the plugin");
  const char* names = nullptr;
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_STRTAB) continue;
    // The loader has added the base address already, unless the section is read-only.
    const ElfW(Addr) address = entry->d_un.d_ptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as integers
    names = reinterpret_cast<const char*>(address < map->l_addr ? map->l_addr + address : address);
  }
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    void* needed = dlopen(names + entry->d_un.d_val, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (needed != nullptr) dlclose(needed);
  }
}

}  // namespace

PluginLibrary open_plugin_library(const std::string& path) {
  require_whole_file(path);
  // An absolute path keeps the loader from searching.
  const std::filesystem::path file = std::filesystem::canonical(path);
  auto library = std::make_shared<boost::dll::shared_library>();
  std::error_code error;
  library->load(file, error, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  if (error) {
    const char* cause = dlerror();  // Boost's own code is always "Bad file descriptor"
    fail("cannot load ", path, ": ", cause != nullptr ? std::string(cause) : error.message());
  }
  keep_dependencies_mapped(library->native());
  require(library->has(OPD_ENTRY_SYMBOL), path, " is no opdock plugin: it does not export ",
          OPD_ENTRY_SYMBOL);
  auto* entry = &library->get<std::remove_pointer_t<opd_plugin_entry_fn>>(OPD_ENTRY_SYMBOL);
  return {entry, library, file};
}

}  // namespace opdock::host
