#include "cli/completion.hpp"

#include <filesystem>
#include <sstream>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "conformance/examiner.hpp"
#include "host/engines.hpp"
#include "host/files/file.hpp"

namespace opdock::cli {
namespace {

// Plugins that the unfinished line names are not loaded: a key press should not run them.
std::vector<std::string> installed(std::vector<std::string> (host::Registry::*names)() const) {
  host::Host host({.threads = 1});
  host.load_bundled_plugins();
  host.load_plugins_from_environment();
  return (host.registry().*names)();
}

// By the plugins' names, as starting a driver can take seconds.
std::vector<std::string> installed_device_names() {
  std::vector<std::string> names{"cpu"};
  std::error_code ignored;
  for (const std::filesystem::path& file :
       std::filesystem::directory_iterator(host::installed_path("lib/opdock/devices"), ignored)) {
    if (file.extension() == ".so") names.push_back(file.stem().string() + ":0");
  }
  return names;
}

std::vector<std::string> words_for(const std::string& value) {
  if (value == "OPERATOR" || value == "PATTERN") return installed(&host::Registry::operator_names);
  if (value == "REWRITE") return installed(&host::Registry::rewrite_names);
  if (value.starts_with("DEVICE")) return installed_device_names();
  if (value == "ENGINE") return host::engine_plugin_names();
  std::vector<std::string> words;
  if (value.starts_with("CHECK")) {
    words = conformance::optional_checks();
    words.insert(words.end(), {"all", "recorded"});
  } else if (const size_t brace = value.find('{'); brace != std::string::npos) {
    std::istringstream choices(value.substr(brace + 1, value.find('}') - brace - 1));
    for (std::string choice; std::getline(choices, choice, ',');) words.push_back(choice);
  }
  return words;
}

void offer(const std::string& typed, const std::string& word, const std::string& description) {
  if (word.starts_with(typed))
    std::printf("%s\t%s\n", printable(word).c_str(), description.c_str());
}

// The value begins at `start`.
void complete_value(const OptionSyntax& option, const std::string& typed, size_t start) {
  const size_t sign = typed.find('=', start);
  const bool is_bound_file = option.value.ends_with("=FILE") && sign != std::string::npos;
  if (is_bound_file || option.value == "FILE" || option.value == "DIR") {
    print_line(option.value == "DIR" ? "folders" : "files");
    print_line(typed.substr(0, is_bound_file ? sign + 1 : start));
    return;
  }
  const size_t comma = option.takes_many ? typed.rfind(',') : std::string::npos;
  const std::string before = typed.substr(0, comma == std::string::npos ? start : comma + 1);
  print_line("words");
  for (const std::string& word : words_for(option.value)) offer(typed, before + word, "");
}

const OptionSyntax* option_with_value(const CommandSyntax& command, const std::string& name) {
  for (const OptionSyntax& option : command.options) {
    if (!option.value.empty() && std::ranges::count(option.names, name) > 0) return &option;
  }
  return nullptr;
}

// What a word after these would be the value of, or null.
const OptionSyntax* next_taker(const CommandSyntax& command, std::span<const std::string> words) {
  const OptionSyntax* waiting = nullptr;
  int positionals = 0;
  for (const std::string& word : words) {
    if (waiting == nullptr && !word.starts_with('-')) ++positionals;
    waiting = waiting == nullptr ? option_with_value(command, word) : nullptr;
  }
  if (waiting != nullptr) return waiting;
  for (const OptionSyntax& option : command.options) {
    if (option.names.empty() && (positionals-- == 0 || option.takes_many)) return &option;
  }
  return nullptr;
}

void complete_within(const CommandSyntax& command, std::span<const std::string> before,
                     const std::string& typed) {
  const bool is_option = typed.starts_with('-');
  const OptionSyntax* taker = next_taker(command, before);
  if (taker != nullptr && !(is_option && taker->names.empty())) {
    complete_value(*taker, typed, 0);
    return;
  }
  const size_t sign = typed.find('=');
  const OptionSyntax* joined = option_with_value(command, typed.substr(0, sign));
  if (joined != nullptr && sign != std::string::npos) {
    complete_value(*joined, typed, sign + 1);
    return;
  }
  print_line("words");
  for (const CommandSyntax& inner : command.commands) offer(typed, inner.name, inner.description);
  if (!is_option && !command.commands.empty()) return;
  for (const OptionSyntax& option : command.options) {
    for (const std::string& name : option.names) offer(typed, name, option.description);
  }
}

}  // namespace

void print_completions(const CommandSyntax& program, std::span<const std::string> words) {
  if (words.size() < 2) {
    complete_within(program, {}, words.empty() ? "" : words.back());
    return;
  }
  const auto command = std::ranges::find(program.commands, words.front(), &CommandSyntax::name);
  complete_within(command == program.commands.end() ? CommandSyntax{} : *command,
                  words.subspan(1, words.size() - 2), words.back());
}

int print_completion_script(const Arguments& arguments) {
  const std::string path = host::installed_path("share/opdock/shells/opdock." + arguments.shell);
  std::fputs(host::read_file(path, 1 << 20).c_str(), stdout);
  return 0;
}

}  // namespace opdock::cli
