#include <dlfcn.h>
#include <elf.h>

#include <cstring>
#include <filesystem>

#include "conformance/checks/checks.hpp"
#include "conformance/checks/whole.hpp"
#include "conformance/surroundings.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"

namespace opdock::conformance {
namespace {

class ElfFile {
 public:
  explicit ElfFile(const std::string& path) : bytes_(host::read_file(path, INT32_MAX)) {
    const auto header = at<Elf64_Ehdr>(0);
    require(header.e_ident[EI_CLASS] == ELFCLASS64, "it is no 64-bit shared object");
    sections_.resize(header.e_shnum);
    for (size_t i = 0; i < sections_.size(); ++i)
      sections_[i] = at<Elf64_Shdr>(header.e_shoff + i * sizeof(Elf64_Shdr));
  }

  // Calls visit(entry, name) for the entries of a table, where name(offset) reads its strings.
  template <class Entry, class Visit>
  void for_each(uint32_t section_type, const Visit& visit) const {
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != section_type || section.sh_link >= sections_.size()) continue;
      const auto name = [&](uint64_t offset) {
        const uint64_t start = sections_[section.sh_link].sh_offset + offset;
        require(start < bytes_.size(), "its string table is damaged");
        return std::string(bytes_.c_str() + start);
      };
      for (uint64_t i = 0; i < section.sh_size / sizeof(Entry); ++i)
        visit(at<Entry>(section.sh_offset + i * sizeof(Entry)), name);
    }
  }

 private:
  template <class T>
  T at(uint64_t offset) const {
    require(offset <= bytes_.size() && sizeof(T) <= bytes_.size() - offset, "it is truncated");
    T value;
    std::memcpy(&value, bytes_.data() + offset, sizeof value);
    return value;
  }

  std::string bytes_;
  std::vector<Elf64_Shdr> sections_;
};

std::string some_of(std::vector<std::string> names) {
  constexpr size_t kMostShown = 5;
  const size_t count = names.size();
  names.resize(std::min(count, kMostShown));
  return host::joined(names) +
         (count > kMostShown ? concat(" and ", count - kMostShown, " more") : "");
}

bool is_mapped(const std::string& path) {
  void* handle = dlopen(std::filesystem::canonical(path).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

// Such a plugin is linked with -z nodelete, as by opdock_add_cuda_plugin.
bool has_vendor_code(const std::string& path) {
  bool stays = false;
  ElfFile(path).for_each<Elf64_Dyn>(SHT_DYNAMIC, [&](const Elf64_Dyn& entry, const auto&) {
    stays = stays || (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_NODELETE) != 0);
  });
  return stays;
}

}  // namespace

std::string check_symbols(const std::string& path) {
  const ElfFile file(path);
  std::vector<std::string> exported;
  std::vector<std::string> from_host;
  std::vector<std::string> fatal;
  // nvcc gives each device function a stub for the host, which calls exit and is never called.
  const bool may_import_exit = has_vendor_code(path);
  const std::set<std::string> from_linker{"_init", "_fini",       "_edata",
                                          "_end",  "__bss_start", OPD_ENTRY_SYMBOL};
  file.for_each<Elf64_Sym>(SHT_DYNSYM, [&](const Elf64_Sym& symbol, const auto& name_at) {
    const std::string name = name_at(symbol.st_name);
    if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) return;
    if (symbol.st_shndx != SHN_UNDEF && !from_linker.contains(name)) exported.push_back(name);
    if (symbol.st_shndx != SHN_UNDEF) return;
    if (name.find("6opdock4host") != std::string::npos || name.starts_with("opdock_"))
      from_host.push_back(name);
    if ((name == "exit" && !may_import_exit) || name == "quick_exit") fatal.push_back(name);
  });
  file.for_each<Elf64_Dyn>(SHT_DYNAMIC, [&](const Elf64_Dyn& entry, const auto& name_at) {
    if (entry.d_tag == DT_NEEDED && name_at(entry.d_un.d_val).starts_with("libopdock.so"))
      from_host.push_back(name_at(entry.d_un.d_val));
  });
  std::vector<std::string> faults;
  if (!exported.empty())
    faults.push_back("it exports " + some_of(exported) +
                     ", beside its entry point; opdock_add_plugin hides them");
  if (!from_host.empty())
    faults.push_back("it imports " + some_of(from_host) +
                     " from the host, which ties it to one release");
  if (!fatal.empty())
    faults.push_back("it imports " + some_of(fatal) + ", but must never end its host");
  return host::joined(faults, "; ");
}

std::string check_loading(const std::string& path) {
  host::Host host({.threads = 1});
  Surroundings arithmetic(Surroundings::arithmetic);
  Surroundings process(Surroundings::process);
  const bool has_driver = !host.load_plugin(path).offerings().devices.empty();
  const std::string changes = (has_driver ? arithmetic : process).take_changes();
  if (changes.empty()) return "";
  return concat(
      "by being loaded, ", changes,
      changes.find("flushing") != std::string::npos ? "; linking with -ffast-math does that" : "");
}

std::string check_definitions(const host::Registry& registry, const host::Plugin& plugin) {
  std::set<std::string> faults;
  for (const host::KernelEntry& kernel : plugin.offerings().kernels) {
    if (registry.find(kernel.key) != nullptr) continue;
    faults.insert(concat("it has a kernel for '", kernel.key.name, "', which no plugin defines",
                         host::suggestion(kernel.key.name, registry.operator_names())));
  }
  return host::joined(faults, "; ");
}

std::string check_unload(const std::string& path) {
  const bool was_mapped = is_mapped(path);
  host::Host host({.threads = 1});
  const auto cycle = [&] { host.unload_plugin(std::string(host.load_plugin(path).name())); };
  for (int i = 0; i < 3; ++i) cycle();
  if (!was_mapped && is_mapped(path) && !has_vendor_code(path))
    return "it stays in memory after it is unloaded; unique symbols or thread-local objects do "
           "that";
  // Held meanwhile, so that only init and shutdown count, and not the loader's own memory.
  const host::PluginLibrary held = host::open_plugin_library(path);
  const int64_t growth = steady_heap_growth(cycle);
  return growth == 0
             ? ""
             : concat("the heap grows by about ", growth, " bytes with each init and shutdown");
}

}  // namespace opdock::conformance
