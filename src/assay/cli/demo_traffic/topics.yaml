# What the shop's customers ask. The first question opens a conversation; `again` follows up on it.
- topic: shipping
  language: en
  weight: 24
  article: {id: KB-104, title: Delivery times and tracking}
  questions:
    - Where is my order {order}? It was due on {day}.
    - Hi! How long does standard shipping take to {city}?
    - The tracking for {order} hasn't moved since {day}. Is that normal?
    - Can I still change the delivery address for {order}?
    - My parcel is late again and I leave on {day}. This is really frustrating.
  again: ["Can I upgrade to express?", "And if it still isn't here by {day}?", "Great, thanks! Will I get a message when it ships?"]
  answers:
    - Standard delivery takes 3 to 5 working days, and tracking can stand still for up to 48 hours between depots.
    - Until a parcel leaves our warehouse, you can change its address or speed under Orders. After that, the carrier's link lets you redirect it.
    - If a parcel is more than 3 working days late, we send a replacement or refund you, whichever you prefer.
- topic: returns
  language: en
  weight: 20
  article: {id: KB-211, title: Returns and exchanges}
  questions:
    - The {product} is too small. Can I swap it for the next size?
    - How do I return the {product} from order {order}?
    - I love the {product} but ordered two by mistake. Can I send one back?
    - I used the {product} once. Can I still return it?
  again: ["Do I have to pay for the return label?", "Perfect, thank you. Does it need the original box?", "How long until the exchange ships?"]
  answers:
    - You can return or exchange anything within 60 days, also after trying it outdoors. The label is free, and any sturdy box will do.
    - Open Orders, choose the item and select Exchange. We ship the new one as soon as the carrier scans your return.
- topic: billing
  language: en
  weight: 16
  article: {id: KB-305, title: Charges and refunds}
  questions:
    - I was charged twice for {order}. This is unacceptable.
    - When will my refund for {order} arrive?
    - Why is there a pending charge of ${amount} on my card?
    - My discount code failed at checkout and I paid full price. Very annoying.
  again: ["It has been over a week already, and I'm not happy.", "Can you refund to a different card?", "OK, that helps. Can I get an invoice?"]
  answers:
    - A pending charge is a hold that your bank releases within 5 working days. We take payment only once, when the order ships.
    - Refunds go back to the original payment method, and show up 5 to 7 working days after we approve them. Invoices are under Orders.
- topic: product
  language: en
  weight: 16
  article: {id: KB-418, title: Care and warranty}
  questions:
    - How should I wash the {product}?
    - The zip on my {product} broke after two months. Awful quality.
    - Is the {product} good for a wet week near {city}?
    - Your {product} is fantastic! How do I keep it waterproof?
  again: ["Does the warranty cover that?", "Brilliant, thanks. Can it go in the dryer?"]
  answers:
    - Wash it at 30 °C without softener and let it air dry. A reproofing spray once a season keeps water beading off.
    - All our gear is rated for steady rain and has a two-year warranty that covers zips, seams and coatings. Repairs are free.
- topic: account
  language: en
  weight: 8
  article: {id: KB-520, title: Signing in and your account}
  questions: ["I can't sign in, and the reset e-mail never comes.", "How do I change the e-mail address on my account?", "Please stop sending me the newsletter."]
  again: ["That worked, thanks a lot!", "Still nothing. What else can I try?"]
  answers:
    - Reset links come within 5 minutes and hold for an hour, so check your spam folder too. Your address and newsletters are under Account, then Preferences.
- topic: shipping
  language: zh
  weight: 5
  article: {id: KB-104, title: 配送时间与物流查询}
  questions: ["你好，我的订单 {order} 到哪里了？已经等了五天了。", "请问寄到上海一般需要几天？", "订单 {order} 还能修改收货地址吗？"]
  again: ["可以改成加急配送吗？", "好的，谢谢！发货后会通知我吗？"]
  answers:
    - 标准配送需要 3 至 5 个工作日，中转期间物流信息最长可能 48 小时不更新。发货前，您可以在“我的订单”中修改地址或配送方式。
- topic: returns
  language: zh
  weight: 3
  article: {id: KB-211, title: 退货与换货}
  questions: ["冲锋衣尺码偏小，可以换大一号吗？", "订单 {order} 想退货，应该怎么操作？"]
  again: ["退货运费需要我自己承担吗？"]
  answers:
    - 60 天内均可免费退换货。请在“我的订单”中选择商品并点击“换货”，快递揽收后我们会立即寄出新商品。
- topic: returns
  language: ja
  weight: 4
  article: {id: KB-211, title: 返品と交換}
  questions: ["ジャケットのサイズが合いませんでした。交換できますか？", "注文 {order} を返品したいのですが、手順を教えてください。"]
  again: ["返送料はかかりますか？", "ありがとうございます。元の箱は必要ですか？"]
  answers:
    - 60日以内であれば、無料で返品・交換を承ります。「注文履歴」から商品を選び、「交換」を押してください。箱はお手持ちのもので構いません。
- topic: billing
  language: ja
  weight: 4
  article: {id: KB-305, title: お支払いと返金}
  questions: ["注文 {order} で二重に請求されているようです。確認をお願いします。", "返金はいつ頃になりますか？"]
  again: ["領収書は発行できますか？"]
  answers:
    - 保留中の請求は、5営業日以内にカード会社が解除します。返金は承認から5〜7営業日で反映され、領収書は「注文履歴」から発行できます。
