// iris_tree: made by treesynth 0.1.0. manifest.json has the details.
// One sample per clock, answered 0 clocks later. rst is synchronous.
// A fixed-point code is floor((x - offset) / step + 0.5), saturated.
//
// in_data[0 +: 2]      "petal\u0020length\u0020(cm)": unsigned 0 to 3, step 0.1, offset 4.8
// in_data[2 +: 4]      "petal\u0020width\u0020(cm)": unsigned 0 to 15, step 0.1, offset 0.8
// out_class == 0       0
// out_class == 1       1
// out_class == 2       2

// Some named wires are only for waveforms, and some carries are never set.
/* verilator lint_save */
/* verilator lint_off UNUSED */
module iris_tree(rst, in_valid, in_data, out_valid, out_class, clk);
  input rst;
  wire rst;
  input in_valid;
  wire in_valid;
  input [5:0] in_data;
  wire [5:0] in_data;
  output out_valid;
  wire out_valid;
  output [1:0] out_class;
  wire [1:0] out_class;
  input clk;
  wire clk;
  wire [1:0] test_petal_width_cm;
  wire [1:0] tree0;
  wire [1:0] x_petal_length_cm;
  wire [3:0] x_petal_width_cm;
  wire [31:0] _0_ = 32'd699051;
  assign test_petal_width_cm = _0_[{ in_data[5:2], 1'h0 } +: 2];
  wire [15:0] _1_ = 16'h2212;
  assign out_class = _1_[{ in_data[1], test_petal_width_cm, 1'h0 } +: 2];
  assign x_petal_length_cm = in_data[1:0];
  assign x_petal_width_cm = in_data[5:2];
  assign tree0 = out_class;
  assign out_valid = in_valid;
endmodule
/* verilator lint_restore */
