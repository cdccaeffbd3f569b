// The C functions of embed.h: they check what they are passed, and turn exceptions into errors.
#include <array>

#include "host/embed/handles.hpp"
#include "host/embed/predictor.hpp"
#include "host/embed/standard_plugins.hpp"
#include "host/model/model_files.hpp"
#include "host/passes/passes.hpp"

using namespace opdock;
using namespace opdock::host;

// Members are destroyed before what they rely on.
struct opdock_model {
  std::shared_ptr<SharedHost> shared;
  std::shared_ptr<const Model> model;
};
struct opdock_session {
  std::shared_ptr<SharedHost> shared;
  std::shared_ptr<const Model> model;
  Predictor predictor;
  // The strings of the last call, side by side.
  std::string bytes;
  std::vector<int64_t> ends;
};

namespace {

// Its message is short enough to need no memory.
opdock_error* out_of_memory() noexcept {
  static opdock_error error{OPD_OUT_OF_MEMORY, "out of memory"};
  return &error;
}

std::string_view name_of_blob(const char* name) { return &given(name, "the name"); }

// It points into the type.
void describe(const ValueType* type, const void* data, opdock_tensor* target,
              const Device* device = nullptr) {
  const uint64_t size = read_struct(target, "the tensor to be filled in").struct_size;
  opdock_tensor tensor{size, OPD_DTYPE_NONE, OPD_UNKNOWN_RANK};
  if (type != nullptr && type->kind == OPD_TENSOR) {
    tensor.dtype = static_cast<opd_dtype>(type->dtype);
    if (!type->has_open_rank) tensor.rank = type->shape.rank();
    tensor.shape = type->shape.begin();
    tensor.data = data;
    if (device != nullptr) tensor.device = name_of(device);
    if (type->has_fixed_size()) tensor.byte_size = type->byte_size();
  }
  std::memcpy(target, &tensor, std::min<size_t>(size, sizeof tensor));
}

void describe_port(const std::vector<Port>& ports, size_t index, const char** name,
                   opdock_tensor* description) {
  require(index < ports.size(), "the index ", index, " is not below ", ports.size());
  const Port& port = ports[index];
  if (name != nullptr) *name = port.name.c_str();
  if (description != nullptr) describe(port.type ? &*port.type : nullptr, nullptr, description);
}

LogSink sink_for(opd_log_fn log, void* user) {
  if (log == nullptr) return nullptr;
  return [log, user](opd_log_level level, std::string_view message) {
    // A message that cannot be delivered must not end the work that it is about.
    opdock_error_release(attempt([&] { log(user, level, std::string(message).c_str()); }));
  };
}

opdock_model* make_model(opdock_host* host, const opdock_model_options* given_options,
                         FunctionRef<ModelContents(Host&, Checksums)> read) {
  Host& inner = given(host, "the host").shared->usable();
  const opdock_model_options options = read_options(given_options);
  ModelContents contents =
      read(inner, options.skip_checksums != 0 ? Checksums::skip : Checksums::verify);
  const PlanOptions init_options{.device = "cpu", .seed = options.seed};
  auto model = std::make_shared<const Model>(inner, std::move(contents), init_options);
  return new opdock_model{host->shared, std::move(model)};
}

Bytes lent(const char* origin, const void* bytes, size_t size) {
  require(bytes != nullptr && size <= PTRDIFF_MAX, origin, " is null, or of an impossible size");
  return {origin, {static_cast<const char*>(bytes), size}};
}

PlanOptions plan_options(const opdock_model& model, const opdock_session_options& options) {
  require(options.net_type >= OPDOCK_NET_AS_SAVED && options.net_type <= OPDOCK_NET_DAG,
          "the net type ", options.net_type, " is unknown");
  PlanOptions plan = checked_plan_options(options.precision, options.fallback);
  plan.device = options.device != nullptr ? options.device : model.shared->device;
  plan.engine = text_or_empty(options.engine);
  plan.expects_engine = true;
  plan.seed = options.seed;
  plan.fetch_to_cpu = options.outputs_stay_on_device == 0;
  plan.rewrite = options.no_rewrites == 0;
  if (options.net_type != OPDOCK_NET_AS_SAVED) {
    plan.net_type = options.net_type == OPDOCK_NET_DAG ? NetType::dag : NetType::simple;
  }
  for (const auto* name = options.outputs; name != nullptr && *name != nullptr; ++name) {
    plan.fetches.emplace_back(*name);
  }
  for (const auto* name = options.disabled_rewrites; name != nullptr && *name != nullptr; ++name) {
    plan.disabled_rewrites.emplace_back(*name);
  }
  // Unknown names are refused now, and not in the first run.
  const Registry& registry = model.shared->host.registry();
  enabled_rewrites(registry, plan);
  registry.require_engine(plan.engine);
  for (const Port& port : model.model->inputs()) {
    if (options.variable_shapes != 0) plan.variable_inputs.push_back(port.name);
  }
  return plan;
}

std::vector<StatePattern> state_patterns(const char* const* names) {
  std::vector<StatePattern> patterns;
  for (; names != nullptr && *names != nullptr; names += 2) {
    require(names[1] != nullptr, "the state's output '", names[0], "' lacks its input");
    patterns.push_back({names[0], names[1]});
  }
  return patterns;
}

// Valid until the session's next call.
ColumnView view_of(const opdock_values* given_values, opdock_session& session) {
  const opdock_values values = read_sized(given_values, "the values struct");
  require(std::max(values.count, values.list_count) <= INT32_MAX, "there are over ", INT32_MAX,
          " values");
  require(values.count == 0 || (values.strings == nullptr) != (values.numbers == nullptr),
          "the values should have either strings or numbers");
  require(values.list_sizes == nullptr ? values.list_count == 0
                                       : values.list_count > 0 || values.count == 0,
          "lists need both their count and their sizes");
  ColumnView view{.sizes = {values.list_sizes, values.list_count}};
  if (values.numbers != nullptr) {
    view.dtype = static_cast<DType>(values.dtype);
    require(static_cast<int64_t>(view.dtype) == values.dtype && netdef_number(view.dtype) != 0,
            "the values have numbers, but their dtype ", values.dtype, " is unknown");
    view.bytes = {static_cast<const char*>(values.numbers), values.count * size_of(view.dtype)};
    check_elements(view.dtype, view.bytes);
    return view;
  }
  session.bytes.clear();
  session.ends.clear();
  for (size_t i = 0; i < values.count; ++i) {
    if (const char* text = values.strings[i])
      session.bytes.append(
          text, values.string_sizes != nullptr ? values.string_sizes[i] : std::strlen(text));
    session.ends.push_back(std::ssize(session.bytes));
  }
  view.bytes = session.bytes;
  view.ends = session.ends;
  return view;
}

Predictor& predictor_of(opdock_session* session) { return given(session, "the session").predictor; }

}  // namespace

Shape opdock::host::shape_from(const int64_t* shape, int32_t rank) {
  require(rank >= 0 && rank <= kMaxRank, "the rank ", rank, " is not from 0 to ", kMaxRank);
  require(rank == 0 || shape != nullptr, "the shape is null");
  return given_shape(items(shape, rank));
}

ValueType opdock::host::checked_type(const opdock_tensor& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  require(netdef_number(dtype) != 0, "the dtype ", tensor.dtype, " is unknown");
  const ValueType type = ValueType::tensor(dtype, shape_from(tensor.shape, tensor.rank));
  require(static_cast<uint64_t>(type.byte_size()) <= tensor.byte_size, type, " takes ",
          type.byte_size(), " bytes, but byte_size is ", tensor.byte_size);
  return type;
}

PlanOptions opdock::host::checked_plan_options(opd_precision precision, opdock_fallback fallback) {
  require(precision >= OPD_PRECISION_EXACT && precision <= OPD_PRECISION_TF32, "the precision ",
          precision, " is unknown");
  constexpr std::array kPolicies{FallbackPolicy::warn, FallbackPolicy::allow, FallbackPolicy::fail};
  require(fallback >= 0 && fallback < std::ssize(kPolicies), "the fallback policy ", fallback,
          " is unknown");
  return {.fallback = kPolicies[fallback], .precision = precision};
}

opdock_error* opdock::host::attempt(FunctionRef<void()> body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const Error& error) {
      return new opdock_error{error.status(), error.what()};
    } catch (const std::bad_alloc&) {
      return out_of_memory();
    } catch (const std::exception& error) {
      return new opdock_error{OPD_FAILED, error.what()};
    } catch (...) {
      return new opdock_error{OPD_FAILED, "an exception of unknown type"};
    }
  } catch (...) {
    return out_of_memory();
  }
}

const char* opdock_version() { return OPDOCK_VERSION; }

opd_status opdock_error_status(const opdock_error* error) {
  return error == nullptr ? OPD_OK : error->status;
}

const char* opdock_error_message(const opdock_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void opdock_error_release(opdock_error* error) {
  if (error != out_of_memory()) delete error;
}

opdock_error* opdock_host_create(const opdock_host_options* given_options, opdock_host** host) {
  return create(host, [&] {
    const opdock_host_options options = read_options(given_options);
    // oneTBB's workers would outlive the host, and it prints its warnings.
    auto shared = std::make_shared<SharedHost>(HostOptions{
        .threads = options.threads,
        .memory_limit =
            static_cast<int64_t>(std::min<uint64_t>(options.memory_limit, INT64_MAX / 2)),
        .pool = PoolKind::plain,
        .log = sink_for(options.log, options.log_user),
        .allow_files = options.allow_files != 0});
    if (options.device != nullptr) shared->device = options.device;
    add_standard_plugins(shared->host, shared->device);
    for (const auto* path = options.plugin_paths; path != nullptr && *path != nullptr; ++path) {
      shared->host.load_plugin(*path);
    }
    for (const auto* entry = options.plugin_entries; entry != nullptr && *entry != nullptr;
         ++entry) {
      shared->host.add_plugin(*entry);
    }
    shared->host.device(shared->device);
    return new opdock_host{std::move(shared)};
  });
}

void opdock_host_release(opdock_host* host) { release(host); }

uint64_t opdock_host_memory_in_use(const opdock_host* host) {
  if (host == nullptr || host->shared->is_orphan()) return 0;
  return host->shared->host.allocator().statistics().in_use;
}

opdock_error* opdock_model_open(opdock_host* host, const char* path, const char* init_path,
                                const opdock_model_options* options, opdock_model** model) {
  return create(model, [&] {
    return make_model(host, options, [&](Host& inner, Checksums checksums) {
      return read_model(inner, required_text(path, "the model's path"), text_or_empty(init_path),
                        checksums);
    });
  });
}

opdock_error* opdock_model_load(opdock_host* host, const void* bytes, size_t size,
                                const void* init_bytes, size_t init_size,
                                const opdock_model_options* options, opdock_model** model) {
  return create(model, [&] {
    return make_model(host, options, [&](Host& inner, Checksums checksums) {
      const Bytes init = init_size == 0 ? Bytes() : lent("the init file", init_bytes, init_size);
      return read_model(inner, lent("the model", bytes, size), init_size == 0 ? nullptr : &init,
                        checksums);
    });
  });
}

void opdock_model_release(opdock_model* model) { release(model); }

size_t opdock_model_input_count(const opdock_model* model) {
  return model == nullptr ? 0 : model->model->inputs().size();
}

size_t opdock_model_output_count(const opdock_model* model) {
  return model == nullptr ? 0 : model->model->outputs().size();
}

opdock_error* opdock_model_input(const opdock_model* model, size_t index, const char** name,
                                 opdock_tensor* description) {
  return attempt(
      [&] { describe_port(given(model, "the model").model->inputs(), index, name, description); });
}

opdock_error* opdock_model_output(const opdock_model* model, size_t index, const char** name,
                                  opdock_tensor* description) {
  return attempt(
      [&] { describe_port(given(model, "the model").model->outputs(), index, name, description); });
}

const char* opdock_model_dim_name(const opdock_model* model, const char* name, int32_t axis) {
  if (model == nullptr || name == nullptr || axis < 0) return nullptr;
  for (const std::vector<Port>* ports : {&model->model->inputs(), &model->model->outputs()}) {
    const auto port = std::ranges::find(*ports, std::string_view(name), &Port::name);
    if (port != ports->end() && axis < std::ssize(port->dim_names) &&
        !port->dim_names[axis].empty())
      return port->dim_names[axis].c_str();
  }
  return nullptr;
}

const char* opdock_model_column(const opdock_model* model, size_t index) {
  if (model == nullptr || index >= model->model->front().columns.size()) return nullptr;
  return model->model->front().columns[index].name.c_str();
}

const char* opdock_model_metadata_key(const opdock_model* model, size_t index) {
  if (model == nullptr || index >= model->model->metadata().size()) return nullptr;
  return std::next(model->model->metadata().begin(), static_cast<ptrdiff_t>(index))->first.c_str();
}

const char* opdock_model_metadata(const opdock_model* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  const auto found = model->model->metadata().find(key);
  return found == model->model->metadata().end() ? nullptr : found->second.c_str();
}

opdock_error* opdock_session_create(opdock_model* model, const opdock_session_options* options,
                                    opdock_session** session) {
  return create(session, [&] {
    Host& host = given(model, "the model").shared->usable();
    const opdock_session_options chosen = read_options(options);
    return new opdock_session{
        model->shared, model->model,
        Predictor(host, *model->model, plan_options(*model, chosen), state_patterns(chosen.state))};
  });
}

void opdock_session_release(opdock_session* session) { release(session); }

opdock_error* opdock_session_set_input(opdock_session* session, const char* name,
                                       const opdock_tensor* given_tensor) {
  return attempt([&] {
    const opdock_tensor tensor = read_sized(given_tensor, "the tensor");
    Predictor& predictor = predictor_of(session);
    predictor.set_input(name_of_blob(name), checked_type(tensor), tensor.data,
                        tensor.device == nullptr ? nullptr : predictor.device_named(tensor.device));
  });
}

opdock_error* opdock_session_set_column(opdock_session* session, const char* name,
                                        const opdock_values* values) {
  return attempt([&] {
    Predictor& predictor = predictor_of(session);
    predictor.set_column(name_of_blob(name), view_of(values, *session));
  });
}

opdock_error* opdock_session_set_strings(opdock_session* session, const char* name, int32_t rank,
                                         const int64_t* shape, const opdock_values* values) {
  return attempt([&] {
    Predictor& predictor = predictor_of(session);
    predictor.set_strings(name_of_blob(name), shape_from(shape, rank), view_of(values, *session));
  });
}

opdock_error* opdock_session_set_output_buffer(opdock_session* session, const char* name,
                                               void* data, size_t capacity) {
  return attempt([&] {
    require(capacity <= PTRDIFF_MAX / 2, "the capacity ", capacity, " is impossible");
    predictor_of(session).set_output_buffer(
        name_of_blob(name), {static_cast<std::byte*>(data), data == nullptr ? 0 : capacity});
  });
}

opdock_error* opdock_session_describe_output(opdock_session* session, const char* name,
                                             opdock_tensor* description) {
  return attempt([&] {
    given(session, "the session").shared->usable();
    describe(&session->predictor.describe_output(name_of_blob(name)), nullptr, description);
  });
}

opdock_error* opdock_session_run(opdock_session* session) {
  return attempt([&] {
    given(session, "the session").shared->usable();
    session->predictor.run();
  });
}

opdock_error* opdock_session_output(opdock_session* session, const char* name,
                                    opdock_tensor* tensor) {
  return attempt([&] {
    const auto [type, data, device] = predictor_of(session).output(name_of_blob(name));
    describe(&type, data, tensor, device);
  });
}

opdock_error* opdock_session_reset(opdock_session* session) {
  return attempt([&] { predictor_of(session).reset(); });
}

void opdock_session_cancel(opdock_session* session) {
  if (session != nullptr) session->predictor.cancel();
}
