// The settings of the standard optimizers, so that every back end reads them alike. `rate` and
// `correction` change from step to step: a kernel sets them from its inputs.
#pragma once

#include <cmath>

#include "opdock/definition.hpp"

namespace opdock {

// Caffe2 has weight decay only in Adagrad. Its other optimizers gain it here under MXNet's name, as
// adding it to a row_sparse gradient beforehand would make that dense.
inline void declare_wd(Definition& definition) {
  definition.attribute("wd", 0.0,
                       "Weight decay: this times the parameter is added to the gradient.");
}
inline float wd_of(const Node& node) { return node.has("wd") ? node.real("wd") : 0; }

struct MomentumSettings {
  float rate = 0;
  float momentum;
  bool nesterov;
  float wd;

  static void declare(Definition& definition) {
    definition.attribute("momentum", 0.0, "The share of the last step that is kept.")
        .attribute("nesterov", 0, "Use Nesterov's form of the step.");
  }
  explicit MomentumSettings(const Node& node)
      : momentum(node.real("momentum")), nesterov(node.flag("nesterov")), wd(wd_of(node)) {}
};

struct AdagradSettings {
  float rate = 0;
  float epsilon;
  float decay;
  float weight_decay;

  static void declare(Definition& definition) {
    definition.attribute("epsilon", 1e-5, "Added to the root of the history.")
        .attribute("decay", 1.0, "The share of the history that is kept.")
        .attribute("weight_decay", 0.0, "This times the parameter is added to the gradient.");
  }
  explicit AdagradSettings(const Node& node)
      : epsilon(node.real("epsilon")),
        decay(node.real("decay")),
        weight_decay(node.real("weight_decay")) {}
};

// The CPU passes a number. A device passes "{0}", and declares a fault.
template <class Number>
std::string negative_iteration_message(const Number& iteration) {
  return concat("the iteration ", iteration, " is negative");
}

struct AdamSettings {
  float rate = 0;
  float correction = 1;
  float beta1;
  float beta2;
  float epsilon;
  bool is_decoupled;
  float wd;      // joins the gradient
  float shrink;  // joins the step
  float floor;   // epsilon, as it is added in this iteration

  static void declare(Definition& definition) {
    definition.attribute("beta1", 0.9, "The decay of the first moment.")
        .attribute("beta2", 0.999, "The decay of the second moment.")
        .attribute("epsilon", 1e-5, "Added to the root of the uncorrected second moment.")
        .attribute("decoupled", 0,
                   "AdamW: the weight decay joins the step instead of the gradient, and epsilon is "
                   "added to the root of the corrected moment.")
        .attribute("enableRAdam", 0, "Not supported.");
  }
  explicit AdamSettings(const Node& node)
      : beta1(node.real("beta1")),
        beta2(node.real("beta2")),
        epsilon(node.real("epsilon")),
        is_decoupled(node.flag("decoupled")),
        wd(is_decoupled ? 0 : wd_of(node)),
        shrink(is_decoupled ? wd_of(node) : 0),
        floor(epsilon) {
    require(!node.flag("enableRAdam"), "enableRAdam is not supported");
  }

  // `iteration` counts from 0.
  void set_iteration(int64_t iteration) {
    if (iteration < 0) fail(negative_iteration_message(iteration));
    const double t = static_cast<double>(iteration) + 1;
    const double root = std::sqrt(1 - std::pow(beta2, t));
    correction = static_cast<float>(root / (1 - std::pow(beta1, t)));
    if (is_decoupled) floor = static_cast<float>(epsilon * root);
  }
};

struct RmsPropSettings {
  float rate = 0;
  float decay;
  float momentum;
  float epsilon;

  static void declare(Definition& definition) {
    definition.attribute("decay", 0.9, "The decay of the mean square.")
        .attribute("momentum", 0.0, "The share of the last step that is kept.")
        .attribute("epsilon", 1e-5, "Added inside the root.");
  }
  explicit RmsPropSettings(const Node& node)
      : decay(node.real("decay")), momentum(node.real("momentum")), epsilon(node.real("epsilon")) {}
};

struct AdadeltaSettings {
  float rate = 0;
  float decay;
  float epsilon;
  float wd;

  static void declare(Definition& definition) {
    definition.attribute("decay", 0.95, "The decay of both mean squares.")
        .attribute("epsilon", 1e-5, "Added inside the roots.");
  }
  explicit AdadeltaSettings(const Node& node)
      : decay(node.real("decay")), epsilon(node.real("epsilon")), wd(wd_of(node)) {}
};

struct FtrlSettings {
  float rate;  // alpha
  float beta;
  float lambda1;
  float lambda2;
  float wd;

  static void declare(Definition& definition) {
    definition.attribute("alpha", 0.005, "The rate, unless it is an input.")
        .attribute("beta", 1.0, "Added to the root of n.")
        .attribute("lambda1", 0.001, "The strength of L1 regularisation.")
        .attribute("lambda2", 0.001, "The strength of L2 regularisation.");
  }
  explicit FtrlSettings(const Node& node)
      : rate(node.real("alpha")),
        beta(node.real("beta")),
        lambda1(node.real("lambda1")),
        lambda2(node.real("lambda2")),
        wd(wd_of(node)) {}
};

}  // namespace opdock
