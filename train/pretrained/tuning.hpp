// What changes in a model file when it is fine-tuned, and the nets that follow from that.
#pragma once

#include <functional>

#include "train/model/parameters.hpp"
#include "train/pretrained/model_file.hpp"

namespace opdock::train {

using Patterns = std::vector<std::string>;

struct TuningSettings {
  std::optional<Patterns> train;  // by default all weights, or with adapters none
  Patterns freeze;
  Patterns adapted;
  int64_t rank = 8;
  float alpha = 8;
};

class Tuning {
 public:
  // Throws for a pattern that matches nothing.
  Tuning(std::shared_ptr<const ModelFile> source, const TuningSettings& settings);

  const ModelFile& source() const { return *source_; }
  // The weights that train, which start from the constants that their fills read, and the adapters.
  const std::vector<Parameter>& parameters() const { return parameters_; }

  struct Form {
    bool merges;  // adapters into matrices of floats
    bool widens;  // it computes in float32 where the file has short floats
  };
  struct Tuned {
    host::Net net;  // it reads a parameter as blob_of(its name), and other blobs as the file does
    // What it computes from parameters and constants alone, and an export should store instead.
    std::vector<std::string> baked;
    // For those, and for parameters: the file's constant that each stands for.
    std::map<std::string, std::string> replaced;
  };
  Tuned net(Form form) const;
  static std::string blob_of(const std::string& parameter) { return "tuned/" + parameter; }

 private:
  class Rewriter;

  std::shared_ptr<const ModelFile> source_;
  std::vector<const Weight*> trained_;
  std::vector<const Product*> adapted_;
  float scale_;
  std::vector<Parameter> parameters_;
};

// Whether a name is the pattern, or matches it as in a shell.
bool matches(const std::string& pattern, const std::string& name);

// Also in the nets and the lists of names that its operators hold. Empty names stay.
void rename_blobs(host::Net& net, const std::function<std::string(const std::string&)>& name_for);

}  // namespace opdock::train
