
numbers_initMfc1_w"GivenTensorFill*
shape00*&
values-Øß¿-6 §¾-ß½-@ÁE¾-—W±¾-ç•‚?7fc1_b"GivenTensorFill*	
shape0*
values-TL´»- L´;