// opdock predict.
#include "train/predict.hpp"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "host/files/extensions.hpp"
#include "host/files/file.hpp"

namespace opdock::cli {

int predict_file(const Arguments& arguments) {
  const auto host = make_host(arguments);
  const train::PredictOptions options{arguments.net,          arguments.data,
                                      arguments.kept_columns, arguments.all_scores,
                                      arguments.batch_size,   plan_options(arguments)};
  const auto write_to = [&](std::FILE* file, const std::string& name) {
    const bool is_terminal = isatty(fileno(file)) != 0;
    return train::predict(*host, options, [&](std::string_view rows) {
      const std::string shown = is_terminal ? printable(rows) : "";
      if (is_terminal) rows = shown;
      if (std::fwrite(rows.data(), 1, rows.size(), file) == rows.size()) return;
      fail("cannot write ", name, ": ", std::generic_category().message(errno));
    });
  };
  if (arguments.target.empty()) {
    write_to(stdout, "to standard output");
    return 0;
  }
  for (const std::string& data : arguments.data) {
    std::error_code error;
    require(!std::filesystem::equivalent(data, arguments.target, error),
            "the predictions would replace their data, ", data);
  }
  host::refuse_foreign_extension(arguments.target, "CSV", {".csv", ".txt"});
  int64_t count = 0;
  host::replace_file(arguments.target, [&](const std::string& temporary) {
    std::FILE* file = std::fopen(temporary.c_str(), "we");
    if (file == nullptr) return false;
    try {
      count = write_to(file, arguments.target);
    } catch (...) {
      std::fclose(file);
      throw;
    }
    return std::fclose(file) == 0;
  });
  arguments.json
      ? print_json(host::Json::object({{"examples", count}, {"output", arguments.target}}))
      : print_line(concat("wrote ", count, " predictions to ", arguments.target));
  return 0;
}

}  // namespace opdock::cli
