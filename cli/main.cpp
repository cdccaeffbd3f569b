// Parses the command line. Exit status: 0 success, 1 failure, 2 wrong usage.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"
#include "cli/completion.hpp"
#include "cli/examples.hpp"
#include "cli/output.hpp"
#include "host/core/limits.hpp"
#include "host/core/text.hpp"

namespace opdock::cli {
namespace {

constexpr int kWrongUsage = 2;

std::function<std::string(const std::string&)> is_pair(const char* form) {
  return [form](const std::string& text) {
    const size_t sign = text.find('=');
    const bool has_both = sign != std::string::npos && sign > 0 && sign + 1 < text.size();
    return has_both ? "" : concat("'", text, "' should be ", form);
  };
}

CommandSyntax syntax_of(const CLI::App& app) {
  CommandSyntax syntax{app.get_name(), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    std::vector<std::string> names;
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    const int most = option->get_items_expected_max();
    syntax.options.push_back(
        {names, most == 0 ? "" : option->get_type_name(), option->get_description(), most > 1});
  }
  for (const CLI::App* inner : app.get_subcommands({})) {
    const CommandSyntax command = syntax_of(*inner);
    if (!command.name.empty()) {
      syntax.commands.push_back(command);
      continue;
    }
    // A group of options, which has a --help of its own.
    std::ranges::copy_if(command.options, std::back_inserter(syntax.options),
                         [](const OptionSyntax& option) { return !option.value.empty(); });
  }
  return syntax;
}

constexpr const char* kHostfileHelp = "The servers' addresses, whatever the cluster says";

class CommandLine {
 public:
  CommandLine()
      : app_("Runs and trains nets of tensor operators, which plugins supply.", "opdock") {
    app_.set_version_flag("--version", "opdock " OPDOCK_VERSION);
    app_.require_subcommand(1);

    add("plugins", "Lists the plugins that are loaded, and those that declined", list_plugins);
    add("devices", "Lists the devices", list_devices);
    add("ops", "Lists the operators, or describes one", list_operators)
        ->add_option("NAME", a_.operator_name, "An operator")
        ->type_name("OPERATOR");

    with_model(add("run", "Runs a net once", run_net))
        ->add_option("--output-dir", a_.output_dir, "Where to write BLOB.npy for each output")
        ->type_name("DIR");

    CLI::App* bench = with_job(with_dims(with_model(add(
        "bench", "Times a net or a job's training step, as a whole and by operator", bench_net))));
    bench->add_option("--seconds", a_.seconds, "How long to measure")
        ->check(CLI::Range(0.0, 3600.0))
        ->capture_default_str();
    bench->add_option("--trace", a_.trace, "Write a trace for ui.perfetto.dev to this file")
        ->type_name("FILE");

    with_job(
        with_dims(with_model(add(
            "inspect", "Shows the plan of a net or a job: shapes, kernels, fallbacks and memory",
            inspect_net))))
        ->add_flag("--dot", a_.dot, "Print a Graphviz drawing")
        ->excludes("--json");

    with_model(
        add("describe", "Lists a model's inputs, outputs, metadata and plugins", describe_model));

    CLI::App* exporter = with_model(
        add("export", "Writes what a model's outputs need as a bundle, as ONNX or as two nets",
            export_model));
    CLI::App* targets = exporter->add_option_group("Targets")->require_option(1, 3);
    targets->add_option("--onnx", a_.onnx, "The ONNX file to write")->type_name("FILE");
    targets->add_option("--bundle", a_.bundle, "The bundle to write")->type_name("FILE");
    targets
        ->add_option("--output-dir", a_.output_dir, "Where to write init_net.pb and predict_net.pb")
        ->type_name("DIR");
    exporter->add_option("--tables", a_.tables, "Quantize embedding tables, row by row")
        ->check(CLI::IsMember({"int8", "int4"}));
    exporter->add_option("--metadata", a_.metadata, "Kept in the bundle; may be repeated")
        ->type_name("KEY=VALUE")
        ->check(is_pair("KEY=VALUE"));

    with_training_options(with_planning(
        add("train", "Trains, evaluates and exports the model of a job file", train_job)));
    with_prediction_options(with_planning(
        add("predict", "Applies a trained model to a data file, and writes CSV", predict_file)));

    with_server_options(add("pserver", "Runs a parameter server", run_pserver));

    CLI::App* conform = with_planning(add("conform", "Runs conformance cases", run_suite));
    conform->add_option("CASES", a_.cases, "Files or folders; by default the installed cases")
        ->type_name("FILE");
    with_suite_options(conform);

    with_comparison_options(with_planning(
        add("compare", "Times a plugin's kernels and rewrites beside the default ones",
            compare_plugins)));

    CLI::App* convert =
        add_bare("convert", "Writes a net in another format: .json, .pbtxt or .pb", convert_net);
    convert->add_option("SOURCE", a_.source, "A net in any format")->type_name("FILE")->required();
    convert->add_option("TARGET", a_.target, "The file to write")->type_name("FILE")->required();

    CLI::App* scaffold =
        add_bare("new-plugin", "Writes a plugin project that builds and conforms", new_plugin);
    scaffold->add_option("DIR", a_.target, "A new or empty folder; names the plugin")
        ->type_name("DIR")
        ->required();
    scaffold->add_option("--lang", a_.language, "With cuda, it has CPU and CUDA kernels")
        ->check(CLI::IsMember({"c", "cpp", "cuda"}))
        ->capture_default_str();

    add_bare("completion", "Prints the script that completes these commands in a shell",
             print_completion_script)
        ->add_option("SHELL", a_.shell, "The shell that will read it")
        ->check(CLI::IsMember({"bash", "zsh", "fish"}))
        ->required();
  }

  int run(int argc, char** argv) {
    if (argc > 1 && std::string_view(argv[1]) == "--complete") {
      print_completions(syntax_of(app_), std::vector<std::string>(argv + 2, argv + argc));
      return 0;
    }
    if (argc > 1 && argv[1][0] != '-' && std::ranges::find(names_, argv[1]) == names_.end()) {
      print_error(concat("there is no command '", argv[1], "'", host::suggestion(argv[1], names_),
                         "; see opdock --help"));
      return kWrongUsage;
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForHelp& call) {
      app_.exit(call);
      // Not as a footer, which CLI11 2.5 breaks into lines of its own choice.
      print_examples(app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name());
      return 0;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongUsage;
    }
    return chosen_(a_);
  }

 private:
  using Command = int (*)(const Arguments&);

  CLI::App* add_bare(const char* name, const char* description, Command command) {
    names_.emplace_back(name);
    return app_.add_subcommand(name, description)->callback([this, command] { chosen_ = command; });
  }

  CLI::App* add(const char* name, const char* description, Command command) {
    CLI::App* app = add_bare(name, description, command);
    app->add_flag("--json", a_.json, "Print one JSON document");
    app->add_option("--plugin", a_.plugins, "Load this plugin too; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    return app;
  }

  CLI::App* with_planning(CLI::App* app) {
    app->add_option("--threads", a_.threads, "By default, all that this process may use")
        ->check(CLI::Range(1, host::kMaxThreads));
    app->add_option("--thread-pool", a_.thread_pool, "By default oneTBB, where it is built in")
        ->check(CLI::IsMember({"plain", "tbb"}));
    with_memory_limit(app);
    app->add_option("--device", a_.device,
                    "Such as cuda:0. Runs everything there, whatever the net says")
        ->type_name("DEVICE");
    app->add_option("--engine", a_.engine, "Prefer this engine's kernels")->type_name("ENGINE");
    app->add_option("--net-type", a_.net_type, "The executor; by default the net's")
        ->check(CLI::IsMember({"simple", "dag"}));
    app->add_option("--fallback", a_.fallback,
                    "When an operator needs another device, engine or storage type")
        ->check(CLI::IsMember({"allow", "warn", "fail"}))
        ->capture_default_str();
    app->add_option("--precision", a_.precision, "Let products round their factors to this")
        ->check(CLI::IsMember({"float32", "tf32", "bfloat16"}));
    app->add_flag("--allow-files", a_.allow_files, "Let operators read and write files");
    app->add_flag("--no-rewrites", a_.no_rewrites, "Run the operators as the net has them");
    app->add_option("--disable-rewrite", a_.disabled_rewrites,
                    "Leave out this one, as opdock plugins names it; may be repeated")
        ->type_name("REWRITE")
        ->allow_extra_args(false);
    app->add_option("--memory-planner", a_.memory_planner, "How blobs come to share memory")
        ->check(CLI::IsMember({"greedy", "optimal", "off"}))
        ->capture_default_str();
    return app;
  }

  void with_training_options(CLI::App* app) {
    app->add_option("JOB", a_.job, "A job file")->type_name("FILE")->required();
    app->add_option("--output-dir", a_.output_dir,
                    "For checkpoints, metrics and the model; by default out/ and the job's name")
        ->type_name("DIR");
    app->add_option("--start-from", a_.start_from,
                    "Begin with the weights, optimizer state and vocabularies of an earlier job")
        ->type_name("DIR");
    app->add_flag("--resume", a_.resume, "Go on from the newest checkpoint, if there is one");
    app->add_flag("--discard", a_.discard,
                  "Delete an earlier run in that folder; by default it moves to previous/")
        ->excludes("--resume");
    const auto read_interval = [this](const std::string& text) {
      const bool is_time = text.ends_with('s');
      const char* end = text.data() + text.size() - (is_time ? 1 : 0);
      const char* read = is_time ? std::from_chars(text.data(), end, a_.report_seconds).ptr
                                 : std::from_chars(text.data(), end, a_.report_steps).ptr;
      if (read == end && (a_.report_seconds > 0 || a_.report_steps > 0)) return;
      throw CLI::ValidationError("--report-interval",
                                 "give steps, as in 100, or seconds, as in 2.5s");
    };
    app->add_option_function<std::string>(
           "--report-interval", read_interval,
           "Print the metrics after this many steps (100) or seconds (5s)")
        ->type_name("INTERVAL");
    app->add_option("--devices", a_.devices, "Split each batch among these, as in cuda:0,cuda:1")
        ->type_name("DEVICES")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->excludes("--device");
    app->add_option("--hogwild", a_.hogwild, "Threads that update shared parameters without locks")
        ->check(CLI::Range(1, host::kMaxThreads))
        ->excludes("--devices");
    app->add_option("--rank-timeout", a_.rank_timeout,
                    "Seconds for which a device or an MPI rank waits for the others")
        ->check(CLI::Range(0.1, 1e9).description(""))
        ->capture_default_str();
    app->get_option("--threads")
        ->description(
            "For each device, MPI rank or Hogwild thread; by default its share of the cores");
    with_cluster_options(app);
  }

  void with_prediction_options(CLI::App* app) {
    app->add_option("EXPORT", a_.net, "The folder that opdock train has written")
        ->type_name("DIR")
        ->required();
    app->add_option("DATA", a_.data, "A file in the job's format; for arrays, one for each input")
        ->type_name("FILE")
        ->required();
    CLI::Option* output =
        app->add_option("--output", a_.target, "By default standard output")->type_name("FILE");
    app->get_option("--json")->needs(output);
    app->add_option("--keep", a_.kept_columns, "Copy this column of CSV data; may be repeated")
        ->type_name("COLUMN")
        ->allow_extra_args(false);
    app->add_flag("--scores", a_.all_scores, "Add a column for each class");
    app->add_option("--batch-size", a_.batch_size, "Examples in each run")
        ->check(CLI::Range(1, INT32_MAX).description(""))
        ->capture_default_str();
  }

  void with_memory_limit(CLI::App* app) {
    app->add_option("--memory-limit", a_.memory_limit,
                    "For tensors, such as 500MB; by default the machine's memory")
        ->type_name("SIZE")
        ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"B", 1},
                                                                        {"kB", 1e3},
                                                                        {"MB", 1e6},
                                                                        {"GB", 1e9},
                                                                        {"TB", 1e12},
                                                                        {"KiB", 0x1p10},
                                                                        {"MiB", 0x1p20},
                                                                        {"GiB", 0x1p30}})
                        .description(""))
        ->check(CLI::Range(1.0, 1e18).description(""));
  }

  void with_cluster_options(CLI::App* app) {
    pserver::ClusterArguments& c = a_.cluster;
    CLI::Option* cluster =
        app->add_option("--cluster", c.file, "Train with parameter servers, as this file says")
            ->type_name("FILE")
            ->excludes("--devices", "--hogwild");
    app->add_option("--worker-group", c.worker_group, "Run only this one; by default all run here")
        ->check(CLI::Range(0, 1 << 20))
        ->needs(cluster);
    app->add_option("--hostfile", c.hostfile, kHostfileHelp)->type_name("FILE")->needs(cluster);
  }

  void with_server_options(CLI::App* app) {
    pserver::ClusterArguments& c = a_.cluster;
    app->add_option("CLUSTER", c.file, "A cluster file; by default this is the only server")
        ->type_name("FILE");
    app->add_option("--hostfile", c.hostfile, kHostfileHelp)->type_name("FILE");
    app->add_option("--server", c.server, "Which server this is, from 0")
        ->check(CLI::Range(0, 1 << 20));
    app->add_option("--listen", c.listen, "By default its address in the cluster, or else loopback")
        ->type_name("HOST:PORT");
    app->add_option("--advertise", c.advertise, "What etcd tells clients; port 0 is the server's")
        ->type_name("HOST:PORT");
    app->add_flag("--insecure", c.is_insecure, "Without TLS, serve other users and machines too");
    app->add_option("--checkpoint-dir", c.checkpoint_folder, "By default the cluster's")
        ->type_name("DIR");
    app->add_option("--threads", a_.threads, "For requests")
        ->check(CLI::Range(1, host::kMaxThreads));
    with_memory_limit(app);
    app->add_flag("--local", c.is_local, "Run all the cluster's servers on this machine")
        ->excludes("--server", "--listen", "--advertise");
    app->add_flag("--status", c.asks_status, "Show what the cluster's servers hold, and end")
        ->excludes("--local", "--server", "--listen", "--advertise");
  }

  void with_suite_options(CLI::App* app) {
    app->add_flag("--verbose", a_.verbose, "List every case");
    with_filters(app);
    app->add_option("--checks", a_.checks,
                    "all (the default with --plugin), recorded, or some checks' names")
        ->type_name("CHECKS")
        ->delimiter(',')
        ->allow_extra_args(false);
    app->add_option("--expected-failures", a_.expected_failures,
                    "Lists cases whose failure does not count")
        ->type_name("FILE");
    app->add_option("--require", a_.required_operators, "Lists operators that must pass a case")
        ->type_name("FILE");
    app->add_option("--tolerance", a_.tolerance, "For back ends with reduced precision")
        ->check(CLI::IsMember({"recorded", "tf32", "float16", "bfloat16"}))
        ->capture_default_str();
    app->add_option("--timeout", a_.time_limit, "Seconds for each case")
        ->check(CLI::Range(0.1, 1e6))
        ->capture_default_str();
    app->add_option("--junit", a_.junit, "Write a JUnit XML report")->type_name("FILE");
    app->add_option("--html", a_.html, "Write a page with the operator-by-device matrix")
        ->type_name("FILE");
    app->add_option("--record", a_.record,
                    "Write the CASES again, with what the kernels compute now")
        ->type_name("FILE");
  }

  void with_comparison_options(CLI::App* app) {
    app->get_option("--plugin")->required()->description("The plugin to time; may be repeated");
    app->get_option("--engine")->description("Only the kernels of this engine");
    app->get_option("--device")->description("Only the kernels for this device, such as cuda:0");
    app->remove_option(app->get_option("--fallback"));
    app->add_option("CASES", a_.cases,
                    "Files or folders; by default the plugin's, and installed ones")
        ->type_name("FILE");
    with_filters(app);
    app->add_option("--elements", a_.elements, "Of the largest input, for each size to time")
        ->type_name("COUNTS")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(int64_t{1}, int64_t{1} << 40).description(""))
        ->capture_default_str();
    app->add_option("--seconds", a_.seconds_for_each, "How long to measure each size of each case")
        ->check(CLI::Range(0.0, 3600.0))
        ->capture_default_str();
    app->add_flag("--constant-weights", a_.constant_weights,
                  "Make all inputs but the first constants, as in inference");
  }

  void with_filters(CLI::App* app) {
    app->add_option("--filter", a_.filters,
                    "Only cases or operators of this name; * matches anything")
        ->type_name("PATTERN")
        ->allow_extra_args(false);
  }

  CLI::App* with_dims(CLI::App* app) {
    app->add_option("--dim", a_.dims,
                    "Sizes the inputs that are not fed; by default each symbol is 1")
        ->type_name("SYMBOL=SIZE")
        ->check(is_pair("SYMBOL=SIZE"));
    return app;
  }

  CLI::App* with_model(CLI::App* app) {
    app->add_option("--init", a_.init,
                    "Gives the constants: a net that runs once, or a minidb checkpoint")
        ->type_name("FILE");
    app->add_option("--net,--model", a_.net,
                    "An ONNX file, a bundle, a folder with either, a NetDef, a JSON net or a "
                    "minidb predictor")
        ->type_name("FILE")
        ->required();
    app->add_option("--input", a_.inputs, "Feed a .npy or sparse .npz file; may be repeated")
        ->type_name("BLOB=FILE")
        ->check(is_pair("BLOB=FILE"));
    app->add_option("--output", a_.outputs, "Fetch any blob; by default the net's outputs")
        ->type_name("BLOB");
    app->add_flag("--skip-checksums", a_.skip_checksums,
                  "Open a bundle without checking its weights");
    app->add_option("--seed", a_.seed, "For random operators");
    return with_planning(app);
  }

  // In place of a model.
  CLI::App* with_job(CLI::App* app) {
    CLI::Option* job =
        app->add_option("JOB", a_.job, "A job file, in place of --model")->type_name("FILE");
    for (const char* name :
         {"--net", "--init", "--input", "--output", "--dim", "--seed", "--skip-checksums"})
      job->excludes(app->get_option(name)->required(false));
    return app->parse_complete_callback([this] {
      if (a_.job.empty() && a_.net.empty()) throw CLI::RequiredError("--net, or a JOB,");
    });
  }

  CLI::App app_;
  Arguments a_;
  std::vector<std::string> names_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace opdock::cli

int main(int argc, char** argv) {
  // A closed pipe or a file size limit is then an error, not a signal.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = opdock::cli::CommandLine().run(argc, argv);
    opdock::require(std::fflush(stdout) == 0 && std::ferror(stdout) == 0,
                    "cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    opdock::cli::print_error("out of memory");
  } catch (const std::exception& error) {
    opdock::cli::print_error(error.what());
  }
  return 1;
}
