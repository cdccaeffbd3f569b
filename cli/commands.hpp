// The commands. Each returns its exit status, or throws.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pserver/commands/arguments.hpp"

namespace opdock::cli {

// All that the command line can say. Choices have been checked.
struct Arguments {
  bool json = false;
  int threads = 0;
  std::string thread_pool;
  double memory_limit = 0;
  std::vector<std::string> plugins;
  std::string device;
  std::string engine;
  std::string net_type;
  std::string fallback = "warn";
  std::string precision;
  bool allow_files = false;
  bool no_rewrites = false;
  std::vector<std::string> disabled_rewrites;
  std::string memory_planner = "greedy";
  uint64_t seed = 0;

  std::string init;
  std::string net;
  std::vector<std::string> inputs;  // BLOB=FILE
  std::vector<std::string> dims;    // SYMBOL=SIZE
  std::vector<std::string> outputs;
  std::string output_dir;
  bool skip_checksums = false;

  std::string operator_name;
  double seconds = 1.5;
  double seconds_for_each = 0.1;
  std::vector<int64_t> elements{1'000, 64'000, 4'000'000};
  bool constant_weights = false;
  std::string trace;
  bool dot = false;
  std::string job;
  std::string start_from;
  bool resume = false;
  bool discard = false;
  int64_t report_steps = 0;
  double report_seconds = 0;
  std::vector<std::string> devices;
  int hogwild = 0;
  double rank_timeout = 600;
  std::vector<std::string> data;
  std::vector<std::string> kept_columns;
  bool all_scores = false;
  int64_t batch_size = 256;
  std::vector<std::string> cases;
  std::vector<std::string> filters;
  std::vector<std::string> checks;
  std::string expected_failures;
  std::string required_operators;
  std::string tolerance = "recorded";
  double time_limit = 120;
  std::string junit;
  std::string html;
  std::string record;
  bool verbose = false;
  std::string source;
  std::string target;
  std::string bundle;
  std::string onnx;
  std::string tables;
  std::string language = "cpp";
  std::string shell;
  std::vector<std::string> metadata;  // KEY=VALUE
  pserver::ClusterArguments cluster;
};

int list_plugins(const Arguments& arguments);
int list_devices(const Arguments& arguments);
int list_operators(const Arguments& arguments);
int run_net(const Arguments& arguments);
int convert_net(const Arguments& arguments);
int export_model(const Arguments& arguments);
int describe_model(const Arguments& arguments);
int bench_net(const Arguments& arguments);
int compare_plugins(const Arguments& arguments);
int inspect_net(const Arguments& arguments);
int new_plugin(const Arguments& arguments);
int train_job(const Arguments& arguments);
int predict_file(const Arguments& arguments);
int run_pserver(const Arguments& arguments);
int run_suite(const Arguments& arguments);
int print_completion_script(const Arguments& arguments);

}  // namespace opdock::cli
