#include "Flags.h"

#include "meshfuse/Planner/Quantity.h"

#include <filesystem>
#include <iostream>

namespace meshfuse::planner {

std::string_view ModelFlags::help() {
  return R"(  --gpt SIZES           in place of a program: layers=96,hidden=12288,heads=96,batch=1536, and
                        optionally sequence, vocabulary, type, and program=train|infer|decode
)";
}

std::vector<Option> ModelFlags::addTo(std::vector<Option> others) {
  others.push_back(parsedOption("--gpt", gpt, GptSizes::parse));
  return others;
}

Status ModelFlags::settle(const std::vector<std::string> &operands) {
  size_t models = operands.size() + (gpt ? 1 : 0);
  if (models != 1)
    return Error(models ? "there are several models" : "there is no model",
                 ": give one program, or --gpt");
  path = gpt ? "" : operands[0];
  return {};
}

Expected<Model> ModelFlags::load() const { return gpt ? buildGpt(*gpt) : Model::load(path); }

std::string ClusterFlags::help() const {
  std::string names;
  for (const std::string &name : Cluster::builtInNames())
    names += ", " + name;
  return concat("  --cluster NAME        a cluster's file, or one of", names.substr(1), '\n',
                "  --software NAME       a profile's file, meshfuse or megatron-deepspeed\n",
                "                        (default: ", software, ")\n");
}

std::vector<Option> ClusterFlags::addTo(std::vector<Option> others) {
  others.push_back(textOption("--cluster", cluster));
  others.push_back(textOption("--software", software));
  return others;
}

Status ClusterFlags::settle() const {
  if (cluster.empty())
    return Error("--cluster is missing; for this machine, meshfuse-plan calibrate writes a file");
  return {};
}

Option sizeOption(std::string_view name, int64_t &bytes) {
  return parsedOption(name, bytes, parseSize);
}

Option secondsOption(std::string_view name, double &seconds) {
  return parsedOption(name, seconds, [](auto text) { return parseQuantity(text, Quantity::Time); });
}

Option countOption(std::string_view name, int64_t least, int64_t most, int64_t &count) {
  return {name, Option::Takes::Value,
          [=, &count](auto text) { return parseNumber(text, least, most, count); }};
}

Status checkOutputs(const std::vector<std::string> &outputs,
                    const std::vector<std::string> &inputs) {
  for (const std::string &output : outputs)
    for (const std::string &input : inputs)
      if (std::error_code unknown; std::filesystem::equivalent(input, output, unknown))
        return Error("an output would overwrite ", input);
  return {};
}

Status print(std::string_view text) {
  if (!(std::cout << text << std::flush))
    return Error("cannot write to standard output");
  return {};
}

} // namespace meshfuse::planner
