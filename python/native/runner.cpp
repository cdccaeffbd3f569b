#include "python/native/runner.hpp"

#include "host/core/text.hpp"

namespace opdock::python {
namespace {

// Puts the workspace back as it was, so that nothing points into an array after the call.
class Loans {
 public:
  Loans(host::Workspace& workspace, size_t count) : workspace_(workspace) { loans_.reserve(count); }
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() {
    for (Loan& loan : loans_) {
      host::Value& value = loan.blob->edit();
      if (loan.hidden) {
        value = std::move(*loan.hidden);
      } else if (value.type().is_dense() && !value.owns_elements()) {
        value.describe({});  // quicker, and there is nothing to free
      } else {
        value = host::Value();
      }
      if (loan.was_frozen) loan.blob->freeze();
      if (loan.new_name != nullptr) workspace_.withdraw(*loan.new_name);
    }
  }

  void add(const Feed& feed, host::Host& host) {
    const uint64_t version = workspace_.version();
    host::Blob& blob = workspace_.create(feed.name);
    Loan& loan = loans_.emplace_back(
        Loan{&blob, workspace_.version() == version ? nullptr : &feed.name, blob.is_frozen()});
    if (blob.value().type().kind != OPD_ABSENT)
      loan.hidden = std::make_unique<host::Value>(std::move(blob.edit()));
    feed.is_writable ? feed.value.open_to(blob) : feed.value.lend_to(blob, host);
  }

 private:
  struct Loan {
    host::Blob* blob;
    const std::string* new_name;
    bool was_frozen;
    std::unique_ptr<host::Value> hidden;
  };
  host::Workspace& workspace_;
  std::vector<Loan> loans_;
};

host::PlanOptions with_separate_fetches(host::PlanOptions options) {
  options.separate_fetches = true;
  return options;
}

// Nothing if one is not dense.
std::optional<int64_t> dense_bytes_in(std::span<const Feed> feeds) {
  int64_t bytes = 0;
  for (const Feed& feed : feeds) {
    if (feed.value.array() == nullptr) return std::nullopt;
    bytes += std::ssize(feed.value.array()->memory());
  }
  return bytes;
}

Names distinct(Names outputs) {
  std::set<std::string_view> seen;
  for (const std::string& name : outputs)
    require(seen.insert(name).second, "the output '", name, "' is named twice");
  return outputs;
}

}  // namespace

host::PlanOptions plan_options(const std::optional<std::string>& device,
                               const std::optional<std::string>& engine,
                               const std::optional<std::string>& net_type,
                               const std::string& fallback,
                               const std::optional<std::string>& precision,
                               nb::handle disabled_rewrites) {
  host::PlanOptions options{.device = device.value_or(""), .engine = engine.value_or("")};
  options.expects_engine = true;
  if (!disabled_rewrites.is_none())
    options.disabled_rewrites = names_in(disabled_rewrites, "the disabled rewrites");
  if (net_type) {
    if (net_type != "simple" && net_type != "dag")
      raise(PyExc_ValueError, concat("net_type is 'simple' or 'dag', not '", *net_type, "'"));
    options.net_type = net_type == "dag" ? host::NetType::dag : host::NetType::simple;
  }
  if (precision == "bfloat16") {
    options.precision = OPD_PRECISION_BFLOAT16;
  } else if (precision == "tf32") {
    options.precision = OPD_PRECISION_TF32;
  } else if (precision && precision != "float32") {
    raise(PyExc_ValueError,
          concat("precision is 'float32', 'tf32' or 'bfloat16', not '", *precision, "'"));
  }
  if (fallback == "allow" || fallback == "fail") {
    options.fallback =
        fallback == "fail" ? host::FallbackPolicy::fail : host::FallbackPolicy::allow;
  } else if (fallback != "warn") {
    raise(PyExc_ValueError, concat("fallback is 'allow', 'warn' or 'fail', not '", fallback, "'"));
  }
  return options;
}

std::vector<Feed> feeds_in(nb::handle mapping, Runtime& runtime) {
  std::vector<Feed> feeds;
  if (mapping.is_none()) return feeds;
  if (!is_mapping(mapping)) {
    raise(PyExc_TypeError,
          concat("the inputs must map names to values, but are a ", type_name_of(mapping)));
  }
  feeds.reserve(nb::len(mapping));
  for (const nb::handle key : mapping) {
    std::string name = text_of(key, "the name of an input");
    Argument value(mapping[key], runtime, name);
    feeds.push_back({std::move(name), std::move(value)});
  }
  return feeds;
}

host::Device* gpu_of(std::span<const Feed> feeds) {
  for (const Feed& feed : feeds) {
    if (feed.value.device() != nullptr) return feed.value.device();
  }
  return nullptr;
}

Runner::Runner(std::shared_ptr<Runtime> runtime, host::Workspace& workspace,
               std::shared_ptr<const host::Net> net, host::PlanOptions options)
    : runtime_(std::move(runtime)),
      outputs_(distinct(options.fetches)),
      of_net_(std::in_place, runtime_->host(), workspace, std::move(net),
              with_separate_fetches(std::move(options))),
      workspace_(workspace),
      session_(*of_net_) {}

Runner::Runner(std::shared_ptr<Runtime> runtime, const host::Model& model,
               host::PlanOptions options, std::span<const host::StatePattern> state,
               bool reads_columns)
    : runtime_(std::move(runtime)),
      outputs_(distinct(options.fetches)),
      of_model_(std::make_unique<host::ModelSession>(
          runtime_->host(), model, with_separate_fetches(std::move(options)), state)),
      workspace_(of_model_->workspace),
      session_(reads_columns ? of_model_->from_columns.value() : of_model_->session) {
  outputs_ = of_model_->outputs;
}

void Runner::require_read(const std::string& name) {
  if (known_feeds_.contains(name)) return;
  Names read;
  for (const host::GraphValue& value : session_.plan().graph().values) {
    if (value.is_external) read.push_back(value.name);
  }
  require(std::ranges::count(read, name) > 0, "the net does not read the input '", name, "'",
          host::suggestion(name, read));
  known_feeds_.insert(name);
}

void Runner::with_feeds(std::span<const Feed> feeds, host::FunctionRef<void()> body,
                        int64_t other_bytes) {
  std::optional<int64_t> bytes = dense_bytes_in(feeds);
  if (bytes) *bytes += other_bytes;
  const int64_t brief_bytes = std::exchange(brief_bytes_, -1);
  const int64_t start = coarse_time();
  runtime_->work(
      [&] {
        if (std::exchange(forks_, fork_count()) != fork_count()) session_.forget_plans();
        session_.set_fetch_to_cpu(gpu_of(feeds) == nullptr);
        Loans loans(workspace_, feeds.size());
        for (const Feed& feed : feeds) loans.add(feed, runtime_->host());
        for (const Feed& feed : feeds) {
          if (refuses_unread_) require_read(feed.name);
        }
        body();
      },
      &session_, bytes && *bytes <= brief_bytes);
  if (bytes && coarse_time() == start) brief_bytes_ = *bytes;
}

void Runner::take_output(const std::string& name, host::Value& target, host::Device* gpu) {
  const auto fits_gpu = [](const host::ValueType& type) {
    return type.kind == OPD_TENSOR && type.storage != Storage::csr;
  };
  session_.take_output(name, target,
                       gpu != nullptr && fits_gpu(session_.output(name).type()) ? gpu : nullptr);
}

std::vector<host::Value> Runner::run(std::span<const Feed> feeds, int64_t other_bytes) {
  std::vector<host::Value> results;
  results.reserve(outputs_.size());
  with_feeds(
      feeds,
      [&] {
        session_.run();
        for (const std::string& name : outputs_)
          take_output(name, results.emplace_back(), gpu_of(feeds));
      },
      other_bytes);
  return results;
}

nb::dict Runner::to_dict(std::vector<host::Value> results) const {
  nb::dict named;
  for (size_t i = 0; i < results.size(); ++i)
    named[nb::cast(outputs_[i])] = to_python(std::move(results[i]), runtime_);
  return named;
}

}  // namespace opdock::python
