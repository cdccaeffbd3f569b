/* The entry point. A plugin exports one symbol and imports nothing from the host. */
#ifndef OPDOCK_ABI_PLUGIN_H
#define OPDOCK_ABI_PLUGIN_H

#include "opdock/abi/device.h"
#include "opdock/abi/kernel.h"
#include "opdock/abi/operator.h"
#include "opdock/abi/reader.h"
#include "opdock/abi/rewrite.h"
#include "opdock/abi/writer.h"

/* Valid until the plugin shuts down. */
typedef struct opd_host {
  uint64_t struct_size;
  void* host;
  int32_t abi_version;
  opd_log_fn log;
  opd_find_interface_fn find_interface;
} opd_host;

/* Registration is all or nothing: it counts only if init and every one of these calls succeed. */
typedef struct opd_registrar {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  opd_status (*add_operator)(void* host, const opd_operator* definition);
  opd_status (*add_kernel)(void* host, const opd_kernel* kernel);
  opd_status (*add_type)(void* host, const opd_type* type);
  opd_status (*add_device)(void* host, const opd_device* device);
  opd_status (*add_rewrite)(void* host, const opd_rewrite* rewrite);
  /* A fact for `opdock plugins` to show, such as a driver's version. */
  opd_status (*add_property)(void* host, const char* name, const char* value);
  /* Version 1.0 lacks these, so look at struct_size first. */
  opd_status (*add_reader)(void* host, const opd_reader* reader);
  opd_status (*add_writer)(void* host, const opd_model_writer* writer);
} opd_registrar;

/* Valid while the library is loaded. Several hosts in one process may each call init, so what
 * belongs to one host goes in `state`, not in globals. */
typedef struct opd_plugin {
  uint64_t struct_size;
  const char* name;
  const char* version;
  int32_t oldest_abi; /* the oldest host ABI that it can work with */
  int32_t newest_abi; /* the ABI that it was built against; newer hosts keep serving that */
  void* user;
  /* OPD_UNSUPPORTED means that it cannot work on this machine; the host carries on without it. */
  opd_status (*init)(void* user, const opd_host* host, const opd_registrar* registrar,
                     void** state);
  /* Once for each init that returned OPD_OK, when nothing of the plugin is in use. May be NULL. */
  void (*shutdown)(void* user, void* state);
} opd_plugin;

typedef const opd_plugin* (*opd_plugin_entry_fn)(const opd_host* host);

#define OPD_ENTRY_SYMBOL "opdock_plugin_entry"

#ifdef __cplusplus
#define OPD_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define OPD_EXPORT __attribute__((visibility("default")))
#endif

#endif
