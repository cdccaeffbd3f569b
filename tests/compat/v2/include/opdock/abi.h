/* The opdock plugin ABI: all that a plugin written in C needs. It grows only by appending, and the
 * host never hands a plugin what the plugin did not declare support for. */
#ifndef OPDOCK_ABI_H
#define OPDOCK_ABI_H

#include "opdock/abi/base.h"
#include "opdock/abi/device.h"
#include "opdock/abi/expand.h"
#include "opdock/abi/interfaces.h"
#include "opdock/abi/kernel.h"
#include "opdock/abi/nested.h"
#include "opdock/abi/node.h"
#include "opdock/abi/operator.h"
#include "opdock/abi/plugin.h"
#include "opdock/abi/reader.h"
#include "opdock/abi/rewrite.h"
#include "opdock/abi/value.h"
#include "opdock/abi/world.h"
#include "opdock/abi/writer.h"

#endif
