// The CUDA plugin's kernels beside the CPU's.
#pragma once

#include <cstdlib>

#include "tests/support/devices.hpp"

namespace opdock::test {

// On the emulator, unless OPDOCK_TEST_PLUGIN and OPDOCK_TEST_DEVICE say otherwise, as they do in
// scripts/gpu-check.
struct CudaBench : DeviceBench {
  CudaBench() : DeviceBench(plugin_path(), device_name()) {}

  static const char* plugin_path() {
    return setting("OPDOCK_TEST_PLUGIN", OPDOCK_CUDA_EMULATED_PLUGIN);
  }
  static const char* device_name() { return setting("OPDOCK_TEST_DEVICE", "emulated_cuda:0"); }

  // The CPU has no float16 kernels: it computes in float32, from inputs that float16 holds exactly.
  void check_float16(const std::string& text, const Words& inputs, const Words& fetches,
                     double tolerance = 2e-3) {
    check_short("float16", text, inputs, fetches, tolerance);
  }
  // bfloat16 has three bits fewer.
  void check_short_floats(const std::string& text, const Words& inputs, const Words& fetches,
                          double tolerance = 2e-3) {
    check_short("float16", text, inputs, fetches, tolerance);
    check_short("bfloat16", text, inputs, fetches, 8 * tolerance);
  }

  // The types of the steps that the device's plan has.
  Words steps_for(const host::Net& model, const Words& fetches) {
    host::PlanOptions fetching = options;
    fetching.fetches = fetches;
    host::Session planned(host, workspace, model, fetching);
    Words types;
    for (const host::Step& step : planned.plan().steps()) types.push_back(step.node().op->type);
    return types;
  }

 private:
  void check_short(const char* short_type, const std::string& text, const Words& inputs,
                   const Words& fetches, double tolerance) {
    std::string before;
    for (const std::string& input : inputs) {
      before += input + "_16 = Cast(" + input + R"() {"to": ")" + short_type + "\"};";
    }
    const auto with_inputs_as = [&](const char* dtype) {
      std::string whole = before;
      for (const std::string& input : inputs) {
        whole += input + "_in = Cast(" + input + R"(_16) {"to": ")" + dtype + "\"};";
      }
      host::Net model = net(whole + text);
      for (size_t i = 2 * inputs.size(); i < model.operators.size(); ++i) {
        for (std::string& name : model.operators[i].inputs) {
          if (std::ranges::count(inputs, name) > 0) name += "_in";
        }
      }
      for (const std::string& fetch : fetches) {
        model.operators.push_back(
            net(fetch + "_32 = Cast(" + fetch + R"() {"to": "float32"})").operators[0]);
      }
      return model;
    };
    for (const std::string& fetch : fetches) {
      INFO(text, " in ", std::string(short_type), ": ", fetch);
      run(with_inputs_as("float32"), {fetch + "_32"});
      const Floats expected = get(fetch + "_32");
      run(with_inputs_as(short_type), {fetch + "_32"}, options);
      check_near(get(fetch + "_32"), expected, tolerance);
    }
  }

  static const char* setting(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : otherwise;
  }
};

}  // namespace opdock::test
