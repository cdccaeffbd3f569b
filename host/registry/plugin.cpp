#include "host/registry/plugin.hpp"

#include "host/core/text.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

class Registration : public Call {
 public:
  Registration(Plugin& plugin, Offerings& offerings) : plugin_(plugin), offerings_(offerings) {}

  opd_registrar registrar() {
    auto registrar = context<opd_registrar>();
    registrar.add_operator = kThunk<&Registration::add_operator>;
    registrar.add_kernel = kThunk<&Registration::add_kernel>;
    registrar.add_type = kThunk<&Registration::add_type>;
    registrar.add_device = kThunk<&Registration::add_device>;
    registrar.add_rewrite = kThunk<&Registration::add_rewrite>;
    registrar.add_property = kThunk<&Registration::add_property>;
    registrar.add_reader = kThunk<&Registration::add_reader>;
    registrar.add_writer = kThunk<&Registration::add_writer>;
    return registrar;
  }

 private:
  void add_operator(const opd_operator* given) {
    offerings_.operators.emplace_back(plugin_, given);
  }
  void add_kernel(const opd_kernel* given) { offerings_.kernels.emplace_back(plugin_, given); }

  void add_type(const opd_type* given) {
    const opd_type type = read_struct(given, "a type");
    const std::string name = required_text(type.name, "a type's name");
    require(type.destroy != nullptr, "the type ", name, " has no destroy function");
    require((type.save == nullptr) == (type.load == nullptr), "the type ", name,
            " must have both save and load, or neither");
    offerings_.types.push_back({&plugin_, type, name});
  }

  void add_device(const opd_device* given) {
    const opd_device device = read_struct(given, "a device");
    const std::string name = required_text(device.name, "a device's name");
    require(name != "cpu", "the device name 'cpu' is the host's");
    require(device.count == 0 || (device.describe != nullptr && device.allocate != nullptr &&
                                  device.release != nullptr && device.copy != nullptr),
            "the device ", name, " must have describe, allocate, release and copy");
    require(name.find(':') == std::string::npos, "the device's name '", name, "' has a colon");
    const bool has[] = {device.create_stream != nullptr, device.destroy_stream != nullptr,
                        device.finish_stream != nullptr, device.create_event != nullptr,
                        device.destroy_event != nullptr, device.record_event != nullptr,
                        device.wait_event != nullptr};
    require(std::ranges::count(has, has[0]) == std::ssize(has), "the device ", name,
            " must have all of the functions for streams and events, or none");
    offerings_.devices.push_back({&plugin_, device, name, text_or_empty(device.why_none)});
  }

  void add_rewrite(const opd_rewrite* given) {
    const opd_rewrite rewrite = read_struct(given, "a rewrite");
    const std::string name = required_text(rewrite.name, "a rewrite's name");
    require(rewrite.apply != nullptr, "the rewrite ", name, " has no apply function");
    offerings_.rewrites.push_back(
        {&plugin_, rewrite, name, text_or_empty(rewrite.doc), text_or_empty(rewrite.device)});
    for (const char* type : items(rewrite.unfolded, rewrite.unfolded_count))
      offerings_.rewrites.back().unfolded.push_back(text_or_empty(type));
  }

  void add_reader(const opd_reader* given) {
    const opd_reader reader = read_struct(given, "a reader");
    const std::string name = required_text(reader.name, "a reader's name");
    require(reader.recognizes != nullptr && reader.read != nullptr, "the reader ", name,
            " must have recognizes and read");
    offerings_.readers.push_back({&plugin_, reader, name, text_or_empty(reader.doc)});
  }

  void add_writer(const opd_model_writer* given) {
    const opd_model_writer writer = read_struct(given, "a writer");
    const std::string name = required_text(writer.name, "a writer's name");
    require(writer.expresses != nullptr && writer.write != nullptr, "the writer ", name,
            " must have expresses and write");
    offerings_.writers.push_back({&plugin_, writer, name, text_or_empty(writer.doc)});
  }

  void add_property(const char* name, const char* value) {
    offerings_.properties.emplace_back(required_text(name, "a property's name"),
                                       text_or_empty(value));
  }

  Plugin& plugin_;
  Offerings& offerings_;
};

}  // namespace

Plugin::Plugin(PluginLibrary library, LogSink log)
    : library_(std::move(library)), log_(std::move(log)) {
  host_table_.struct_size = sizeof host_table_;
  host_table_.host = this;
  host_table_.abi_version = OPD_ABI_VERSION;
  host_table_.find_interface = Call::no_interface;
  host_table_.log = [](void* host, opd_log_level level, const char* message) noexcept {
    static_cast<Plugin*>(host)->log_(level, message);
  };
  abi_ = read_struct(library_.entry(&host_table_), "the plugin's descriptor");
  name_ = required_text(abi_.name, "the plugin's name");
  version_ = text_or_empty(abi_.version);
  require(abi_.oldest_abi <= OPD_ABI_VERSION, "the plugin '", name_, "' needs ABI version ",
          abi_.oldest_abi, ", but this host has version ", OPD_ABI_VERSION);
  require(abi_.newest_abi >= 1 && abi_.init != nullptr, "the plugin '", name_,
          "' lacks its ABI version or its init function");

  Registration registration(*this, offerings_);
  const opd_registrar registrar = registration.registrar();
  const opd_status status = abi_.init(abi_.user, &host_table_, &registrar, &state_);
  try {
    registration.finish(status);
  } catch (const Error& error) {
    if (status == OPD_OK && abi_.shutdown != nullptr) abi_.shutdown(abi_.user, state_);
    throw Error(concat("the plugin '", name_, "' did not start: ", error.what()), error.status());
  }
}

Plugin::~Plugin() {
  if (abi_.shutdown != nullptr) abi_.shutdown(abi_.user, state_);
}

std::shared_ptr<void> Plugin::pin(const std::string& holder) {
  std::unique_lock lock(holders_mutex_);
  const auto entry = holders_.insert(holder);
  lock.unlock();
  return {this, [this, entry](void*) {
            const std::lock_guard release(holders_mutex_);
            holders_.erase(entry);
          }};
}

std::vector<std::string> Plugin::holders() const {
  const std::lock_guard lock(holders_mutex_);
  const std::set<std::string> distinct(holders_.begin(), holders_.end());
  return {distinct.begin(), distinct.end()};
}

}  // namespace opdock::host
