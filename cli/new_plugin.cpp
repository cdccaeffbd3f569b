// Writes a plugin project from the installed templates.
#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "host/files/file.hpp"
#include "host/files/file_set.hpp"
#include "host/host.hpp"

namespace opdock::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestName = 64;
constexpr int64_t kLargestTemplate = 1 << 20;

// Whether a bundled plugin, a target of CMake's own or a system library has this name.
bool is_taken(const std::string& name) {
  constexpr std::string_view kTaken =
      " cpu onnx extras features images vision cuda cuda_emulated opencl nccl mpi"
      " all clean depend help install package package_source preinstall test default_target"
      " edit_cache rebuild_cache list_install_components cmake_force cmake_check_build_system"
      " debug general optimized dl pthread rt ";
  return kTaken.find(concat(" ", name, " ")) != std::string_view::npos;
}

// The words of the folder's name in lower case, joined by "_": safe in C, CMake, JSON and a shell.
std::string name_for(const std::string& folder) {
  fs::path path = fs::absolute(folder).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  std::string name;
  for (const char c : path.filename().string()) {
    if (c >= 'A' && c <= 'Z') {
      name += static_cast<char>(c - 'A' + 'a');
    } else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  require(!name.empty() && name.size() <= kLongestName, "cannot name a plugin after '", folder,
          "': the folder's name needs from 1 to ", kLongestName, " ASCII letters or digits");
  return name.front() <= '9' || is_taken(name) ? "plugin_" + name : name;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string in_cmake_quotes(std::string text) {
  for (const char* special : {"\\", "\"", "$", ";"}) {
    text = replaced(std::move(text), special, concat("\\", special));
  }
  return text;
}

std::string as_shell_word(const std::string& path) {
  const bool is_plain = std::ranges::all_of(path, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '_' || c == '-';
  });
  return is_plain ? path : "'" + replaced(path, "'", "'\\''") + "'";
}

// The CUDA project is the C++ one and more. A line marked "// @cuda@" belongs to it alone.
std::string lines_for(const std::string& language, const std::string& text) {
  constexpr std::string_view kMark = "// @cuda@ ";
  std::istringstream lines(text);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (language == "cuda" || line.find(kMark) == std::string::npos) {
      kept += replaced(line, kMark, "") + "\n";
    }
  }
  return kept;
}

// Each file's contents, by its name. A later folder of templates overrides an earlier one.
std::map<std::string, std::string> project_files(const std::string& language,
                                                 const std::string& name) {
  const fs::path templates = host::installed_path("share/opdock/templates");
  require(fs::is_directory(templates), "the templates are missing from ", templates.string());
  const std::string tree = fs::path(host::installed_path("")).parent_path();
  std::vector<std::string> folders{"common", language};
  if (language == "cuda") folders.insert(folders.begin(), "cpp");
  std::map<std::string, std::string> files;
  for (const std::string& folder : folders) {
    for (const fs::path& file : fs::directory_iterator(templates / folder)) {
      const std::string text = lines_for(language, host::read_file(file, kLargestTemplate));
      files[replaced(file.filename(), "NAME", name)] =
          replaced(replaced(text, "@name@", name), "@tree@", in_cmake_quotes(tree));
    }
  }
  return files;
}

}  // namespace

int new_plugin(const Arguments& arguments) {
  require(!arguments.target.empty(), "the folder's name is empty");
  const fs::path folder = arguments.target;
  const std::string name = name_for(folder);
  require(
      !fs::exists(fs::symlink_status(folder)) || (fs::is_directory(folder) && fs::is_empty(folder)),
      arguments.target, " exists and is not an empty folder, so nothing was written");
  const std::map<std::string, std::string> files = project_files(arguments.language, name);
  host::replace_files(folder, [&](const std::string& draft) {
    for (const auto& [file, contents] : files) host::write_file(fs::path(draft) / file, {contents});
  });

  const std::string build = as_shell_word(folder / "build");
  print_line(concat("Wrote the plugin '", name, "', with the operator ", name,
                    "::ScaledSquare. To build and check it:"));
  print_line(concat("  cmake -S ", as_shell_word(folder), " -B ", build));
  print_line(concat("  cmake --build ", build));
  print_line(
      concat("  opdock conform --plugin ", as_shell_word(folder / "build" / (name + ".so"))));
  return 0;
}

}  // namespace opdock::cli
